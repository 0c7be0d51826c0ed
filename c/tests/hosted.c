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

int main(void) {
    static MPB_STORAGE(storage, MPB_ENDPOINT_SIZE(1));
    mpb_endpoint *ep;
    OK(mpb_hosted_attach(storage, sizeof storage, &ep));
    check_all(ep);
    OK(mpb_detach(ep));
    EXPECT(mpb_barrier(ep, 0), MPB_BAD_HANDLE);
    return 0;
}
