/* Makes the mistake that its argument names, on two ranks. */
#include "check.h"
#include "iRCCE.h"

int RCCE_APP(int argc, char **argv) {
    char bytes[64] = "0123456789abcdef0123456789abcdef!";
    iRCCE_RECV_REQUEST request;
    start(&argc, &argv);
    if (strcmp(argv[1], "sizes") == 0) {
        if (me == 0) {
            OK(RCCE_send(bytes, 64, 1));
            OK(RCCE_send(bytes, 64, 1));
            OK(RCCE_send(bytes, 8, 1));
        } else {
            bytes[32] = '?';
            CHECK(RCCE_recv(bytes, 32, 0) == RCCE_ERROR_MESSAGE_LENGTH);
            iRCCE_irecv(bytes, 32, 0, &request);
            CHECK(iRCCE_irecv_wait(&request) == RCCE_ERROR_MESSAGE_LENGTH && bytes[32] == '?');
            CHECK(RCCE_recv(bytes, 9, 0) == RCCE_ERROR_MESSAGE_LENGTH);
        }
        CHECK(RCCE_bcast(bytes, 1 + me, 0, RCCE_COMM_WORLD) == RCCE_ERROR_MESSAGE_LENGTH);
        OK(meet());
    } else if (strcmp(argv[1], "deadlock") == 0) {
        RCCE_send(bytes, 1, next);
    } else if (strcmp(argv[1], "dead-peer") == 0 && me == 0) {
        RCCE_recv(bytes, 1, previous);
    } else if (strcmp(argv[1], "polls-the-dead") == 0 && me == 0) {
        iRCCE_irecv(bytes, 1, 1, &request);
        while (iRCCE_irecv_test(&request, NULL) != iRCCE_SUCCESS) continue;
    } else if (strcmp(argv[1], "frees") == 0) {
        t_vcharp block = RCCE_malloc(32);
        RCCE_free(block);
        RCCE_free(block);
        RCCE_shfree((t_vcharp)bytes);
        CHECK(RCCE_malloc(32) == block);
    } else if (strcmp(argv[1], "dividers") == 0) {
        int ids[] = {2, -3, 1}, divider;
        qsort(ids, 3, sizeof *ids, id_compare);
        CHECK(ids[0] == -3 && ids[2] == 2 && id_compare(ids, ids) == 0 && id_compare(ids, ids + 2) == -1);
        if (me == 1) OK(RCCE_set_frequency_divider(5, &divider));
        OK(meet());
        if (me == 0) print_dividers();
    } else if (strcmp(argv[1], "debug") == 0) {
        OK(RCCE_debug_set(RCCE_DEBUG_COMM));
        RCCE_send(bytes, 1, 2);
        printf("core %d at %g GHz\n", RC_MY_COREID, RC_REFCLOCKGHZ);
    }
    return 0;
}
