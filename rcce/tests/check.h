/* What the test programs share. They are C89, and also compile as C++. */
#include <string.h>

#ifdef RCCE_H_ALONE
#include "RCCE.h"
#else
#include "RCCE_lib.h"
#endif

#define CHECK(holds) ((holds) ? (void)0 : failed(__FILE__, __LINE__, #holds))
#define OK(call) CHECK((call) == RCCE_SUCCESS)

static int me, ranks, next, previous;

static void failed(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: rank %d expected that %s\n", file, line, me, what);
    exit(1);
}

static void start(int *argc, char ***argv) {
    OK(RCCE_init(argc, argv));
    me = RCCE_ue();
    ranks = RCCE_num_ues();
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
}

static int meet(void) { return RCCE_barrier(&RCCE_COMM_WORLD); }
