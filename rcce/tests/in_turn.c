/* The ranks print in turn, a piece of a line each. With an argument, they then print the time. */
#include "check.h"

int RCCE_APP(int argc, char **argv) {
    int turn;
    start(&argc, &argv);
    for (turn = 0; turn < 100 * ranks; turn++) {
        if (turn % ranks == me) printf(next == 0 ? "%d\n" : "%d ", turn);
        fflush(stdout);
        OK(meet());
    }
    if (argc > 1) printf("rank %d ends at %.9f\n", me, RCCE_wtime());
    return 0;
}
