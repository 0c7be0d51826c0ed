/* A token goes round four processes: through RCCE under `rccerun -nue 4`, or through pipes with the
 * argument "pipes" and no launcher. It prints the time of one lap, as mpi_bench.c does. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "RCCE.h"

enum { RANKS = 4, LAPS = 500 };

static int me, has_pipes, pipes[RANKS][2];

static void pass(int token) {
    int next = (me + 1) % RANKS;
    if (has_pipes ? write(pipes[next][1], &token, sizeof token) != sizeof token
                  : RCCE_send((char *)&token, sizeof token, next) != RCCE_SUCCESS)
        abort();
}

static int take(void) {
    int token, previous = (me + RANKS - 1) % RANKS;
    if (has_pipes ? read(pipes[me][0], &token, sizeof token) != sizeof token
                  : RCCE_recv((char *)&token, sizeof token, previous) != RCCE_SUCCESS)
        abort();
    return token;
}

int RCCE_APP(int argc, char **argv) {
    int token = 0;
    has_pipes = argc > 1 && strcmp(argv[1], "pipes") == 0;
    if (has_pipes) {
        for (int rank = 0; rank < RANKS; rank++)
            if (pipe(pipes[rank]) != 0) abort();
        for (int rank = 1; rank < RANKS && me == 0; rank++) {
            pid_t child = fork();
            if (child < 0) abort();
            if (child == 0) me = rank;
        }
    } else {
        RCCE_init(&argc, &argv);
        me = RCCE_ue();
    }
    /* No lap warms up, so the time includes all that the ranks lose in learning how to wait. */
    double start = RCCE_wtime();
    for (int lap = 0; lap < LAPS; lap++) {
        if (me == 0) pass(token + 1);
        token = take();
        if (me != 0) pass(token + 1);
    }
    if (me != 0) return 0;
    if (token != RANKS * LAPS) abort();
    printf("ring,%zu,%d,%.1f\n", sizeof token, RANKS, (RCCE_wtime() - start) * 1e9 / LAPS);
    while (wait(NULL) > 0) continue;
    return 0;
}
