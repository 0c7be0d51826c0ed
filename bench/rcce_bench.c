/* The echo of mpi_bench.c, through RCCE_send and RCCE_recv. It prints the same lines. */
#include <string.h>

#include "RCCE.h"

enum { BATCHES = 9, LARGEST = 4 << 20 };

static void echo(char *buffer, size_t bytes, long ops) {
    int rank = RCCE_ue();
    for (long trip = 0; trip < ops; trip++) {
        if (trip % 2 == rank) {
            buffer[bytes - 1] = (char)trip;
            RCCE_send(buffer, bytes, 1 - rank);
        } else {
            RCCE_recv(buffer, bytes, 1 - rank);
            if (buffer[bytes - 1] != (char)trip) abort();
        }
    }
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int RCCE_APP(int argc, char **argv) {
    static const size_t sizes[] = {8, 65536, 1 << 20, LARGEST};
    char *buffer = memset(aligned_alloc(4096, LARGEST), 0, LARGEST);
    RCCE_init(&argc, &argv);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        long ops = 2 * (8 + (32 << 20) / (2048 + (long)sizes[i]));
        double ns[BATCHES];
        echo(buffer, sizes[i], ops);
        for (int batch = 0; batch < BATCHES; batch++) {
            RCCE_barrier(&RCCE_COMM_WORLD);
            double start = RCCE_wtime();
            echo(buffer, sizes[i], ops);
            ns[batch] = (RCCE_wtime() - start) * 1e9 / (double)ops;
        }
        qsort(ns, BATCHES, sizeof *ns, ascending);
        if (RCCE_ue() == 0) printf("echo,%zu,2,%.1f\n", sizes[i], ns[BATCHES / 2]);
    }
    return RCCE_finalize();
}
