/* The checks, with each rank a process. */
#include <stdio.h>
#include <stdlib.h>

#include "checks.h"

void fail(const char *place, const char *what) {
    fprintf(stderr, "%s: %s\n", place, what);
    abort();
}

void report(const char *name) {
    printf("ok      %s\n", name);
}

static void on_each_core(void *cores) {
    check_smp(mpb_hosted_core, *(uint32_t *)cores);
}

static void on_kicks(void *cores, uint32_t kicks) {
    note_kicks(mpb_hosted_core(), kicks);
}

int main(void) {
    static MPB_STORAGE(storage, MPB_ENDPOINT_SIZE(1));
    mpb_endpoint *ep;
    uint32_t rank, cores;
    OK(mpb_hosted_attach(storage, sizeof storage, &ep));
    check_all(ep);
    OK(mpb_place(ep, &rank, &cores));
    OK(mpb_detach(ep));
    EXPECT(mpb_barrier(ep, 0), MPB_BAD_HANDLE);
    if (rank == 0) OK(mpb_hosted_run_smp(cores, on_each_core, on_kicks, &cores));
    return 0;
}
