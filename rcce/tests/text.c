/* Rank 0 prints part of a line, and lets rank 1 know by each kind of call in turn. Rank 1 ends the
 * line. Rank 0 makes no further call until then, so only that one can have sent its text out. */
#define _DEFAULT_SOURCE
#define GORY
#include <unistd.h>

#include "check.h"
#include "iRCCE.h"

/* How many lines rank 1 has ended, and a word that rank 0 writes by plain stores and copies. */
static volatile int *ended, *word;
static int lines;

#define TELL(name, tell, learn)                    \
    do {                                           \
        lines++;                                   \
        if (me == 0) {                             \
            printf(name);                          \
            tell;                                  \
            while (*ended != lines) usleep(100);   \
        } else {                                   \
            learn;                                 \
            printf(" is known\n");                 \
            *ended = lines;                        \
        }                                          \
    } while (0)

#define UNTIL(holds) while (!(holds)) usleep(100)

static int count(iRCCE_AIR *counter) {
    int value;
    OK(iRCCE_atomic_read(counter, &value));
    return value;
}

int RCCE_APP(int argc, char **argv) {
    char byte = 0;
    t_vcharp slot;
    volatile int *own;
    RCCE_FLAG flag;
    iRCCE_AIR *counter;
    iRCCE_SEND_REQUEST send;
    iRCCE_RECV_REQUEST recv;
    int old;

    printf("-");
    start(&argc, &argv);
    ended = (volatile int *)RCCE_shmalloc(32);
    word = ended + 1;
    slot = RCCE_malloc(32);
    own = (volatile int *)slot;
    OK(RCCE_flag_alloc(&flag));
    OK(iRCCE_atomic_alloc(&counter));
    if (me == 0) {
        UNTIL(*ended == -1);
        OK(RCCE_acquire_lock(0));
    } else {
        printf(" init is known\n");
        *ended = -1;
    }

    TELL("barrier", OK(meet()), OK(meet()));
    TELL("bcast", OK(iRCCE_bcast(&byte, 1, 0, RCCE_COMM_WORLD)),
         OK(iRCCE_bcast(&byte, 1, 0, RCCE_COMM_WORLD)));
    TELL("send", OK(iRCCE_ssend(&byte, 1, 1)), OK(iRCCE_srecv(&byte, 1, 0)));
    TELL("recv", OK(iRCCE_srecv(&byte, 1, 1)), OK(iRCCE_ssend(&byte, 1, 0)));
    TELL("isend", iRCCE_isend(&byte, 1, 1, &send), OK(iRCCE_srecv(&byte, 1, 0)));
    if (me == 0) OK(iRCCE_isend_wait(&send));
    if (me == 0) OK(iRCCE_probe(1, NULL));
    TELL("irecv", iRCCE_irecv(&byte, 1, 1, &recv), OK(iRCCE_ssend(&byte, 1, 0)));
    if (me == 0) OK(iRCCE_irecv_wait(&recv));
    TELL("flag", OK(RCCE_flag_write(&flag, RCCE_FLAG_SET, 1)),
         OK(RCCE_wait_until(flag, RCCE_FLAG_SET)));
    TELL("lock", OK(RCCE_release_lock(0)), OK(RCCE_acquire_lock(0)));
    TELL("inc", OK(iRCCE_atomic_inc(counter, &old)), UNTIL(count(counter) == 1));
    TELL("write", OK(iRCCE_atomic_write(counter, 2)), UNTIL(count(counter) == 2));
    TELL("put", OK(iRCCE_put(slot, (t_vcharp)&lines, sizeof lines, 1)), UNTIL(*own == lines));
    TELL("get", OK(iRCCE_get((t_vcharp)word, slot, sizeof lines, 1)), UNTIL(*word == lines - 1));
    TELL("memcpy", iRCCE_memcpy_put((void *)word, &lines, sizeof lines), UNTIL(*word == lines));
    TELL("shflush", (RCCE_shflush(), *word = lines), UNTIL(*word == lines));
    return 0;
}
