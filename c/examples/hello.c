/* Each rank greets the next, and all add up their ranks. */
#include <mpb.h>
#include <stdio.h>

int main(void) {
    static MPB_STORAGE(storage, MPB_ENDPOINT_SIZE(1));
    mpb_endpoint *ep = NULL;
    mpb_envelope got;
    uint32_t me, ranks, sum;
    char text[100];
    if (mpb_hosted_attach(storage, sizeof storage, &ep) || mpb_place(ep, &me, &ranks) ||
        mpb_send(ep, (me + 1) % ranks, 0, 7, "hello", sizeof "hello") ||
        mpb_recv(ep, MPB_ANY, 0, text, sizeof text, &got) ||
        mpb_allreduce(ep, &me, &sum, 1, MPB_U32, MPB_SUM, MPB_FOREVER)) {
        mpb_last_error(ep, text, sizeof text);
        fprintf(stderr, "%s\n", text);
        return 1;
    }
    printf("rank %u of %u heard %s from rank %u; the ranks add up to %u\n", me, ranks, text, got.from, sum);
    return mpb_detach(ep);
}
