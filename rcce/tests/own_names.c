/* A program may define these for itself. With iRCCE.h, the requests under RCCE's names are iRCCE's. */
#include "check.h"
#include "iRCCE.h"

RCCE_COMM RCCE_P_COMM;

int id_compare(const void *left, const void *right) { return left == right ? 7 : 8; }

void print_dividers(void) {}

int RCCE_APP(int argc, char **argv) {
    RCCE_RECV_REQUEST request;
    RCCE_FLAG flag;
    char byte;
    int cancelled;
    start(&argc, &argv);
    print_dividers();
    CHECK(id_compare(&byte, &byte) == 7 && RCCE_P_COMM.size > 0);
    CHECK(RCCE_irecv(&byte, 1, next, &request) == iRCCE_PENDING && RCCE_irecv_push() == iRCCE_PENDING);
    CHECK(request.sent == &RCCE_sent_flag[next] && request.ready == &RCCE_ready_flag[next]);
    OK(iRCCE_irecv_cancel(&request, &cancelled));
    OK(iRCCE_flag_alloc_tagged(&flag));
    OK(iRCCE_flag_free_tagged(&flag));
    CHECK(*(char *)iRCCE_memcpy(&byte, "!", 1) == '!');
    return meet();
}
