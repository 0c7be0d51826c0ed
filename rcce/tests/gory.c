/* RCCE's low-level interface. */
#include "check.h"

static void allocation(void) {
    size_t got;
    t_vcharp all = RCCE_malloc_request(1 << 20, &got), first;
    CHECK(all && got == RCCE_BUFF_SIZE_MAX && !RCCE_malloc(32));
    RCCE_free(all);
    first = RCCE_malloc(64);
    CHECK(first == all && !RCCE_malloc(33) && first == RCCE_comm_buffer[me]);
    RCCE_free(first);
}

/* RCCE's own handshake, by hand. */
static void puts_and_flags(t_vcharp block, RCCE_FLAG *sent, RCCE_FLAG *ready) {
    unsigned char mine[64], theirs[64], byte = 9;
    RCCE_FLAG_STATUS status;
    int round;
    for (round = 0; round < 20; round++) {
        memset(mine, me + round, sizeof mine);
        OK(RCCE_put(block, mine, sizeof mine, me));
        OK(RCCE_flag_write(sent, RCCE_FLAG_SET, next));
        OK(RCCE_wait_until(*sent, RCCE_FLAG_SET));
        OK(RCCE_flag_write(sent, RCCE_FLAG_UNSET, me));
        OK(RCCE_get(theirs, block, sizeof theirs, previous));
        CHECK(theirs[63] == previous + round && block[0] == me + round);
        OK(RCCE_flag_write(ready, RCCE_FLAG_SET, previous));
        do OK(RCCE_flag_read(*ready, &status, me));
        while (status != RCCE_FLAG_SET);
        OK(RCCE_flag_write(ready, RCCE_FLAG_UNSET, me));
    }
    OK(meet());
    OK(RCCE_put_char(block + 3, &byte, next));
    OK(RCCE_get_char(theirs, block + 3, next));
    CHECK(theirs[0] == 9);
    CHECK(RCCE_put(block, mine, 31, me) == RCCE_ERROR_MESSAGE_LENGTH);
    CHECK(RCCE_put(block + 1, mine, 32, me) == RCCE_ERROR_ALIGNMENT);
    CHECK(RCCE_put(mine, mine, 32, me) == RCCE_ERROR_TARGET);
    CHECK(RCCE_get(mine, block + 8160, 64, me) == RCCE_ERROR_SOURCE);
    CHECK(RCCE_flag_write(sent, 2, me) == RCCE_ERROR_FLAG_STATUS_UNDEFINED);
}

int RCCE_APP(int argc, char **argv) {
    static char message[10001];
    RCCE_FLAG sent, ready;
    t_vcharp block;
    int is_there = 0;
    start(&argc, &argv);
    allocation();
    block = RCCE_malloc(64);
    OK(RCCE_flag_alloc(&sent));
    OK(RCCE_flag_alloc(&ready));
    puts_and_flags(block, &sent, &ready);

    message[10000] = (char)me;
    if (me == 0) OK(RCCE_send(message, block, 64, &ready, &sent, sizeof message, next));
    if (me == 0) OK(RCCE_recv(message, block, 64, &ready, &sent, sizeof message, previous));
    while (me != 0 && !is_there)
        OK(RCCE_recv_test(message, block, 64, &ready, &sent, sizeof message, previous, &is_there));
    if (me != 0) OK(RCCE_send(message, block, 64, &ready, &sent, sizeof message, next));
    CHECK(message[10000] == 0);

    OK(RCCE_flag_free(&sent));
    CHECK(RCCE_flag_free(&sent) == RCCE_ERROR_FLAG_NOT_ALLOCATED);
    return RCCE_finalize();
}
