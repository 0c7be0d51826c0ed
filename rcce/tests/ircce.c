/* iRCCE, and the faults of the original that must not come back. */
#include "check.h"
#include "iRCCE_lib.h"

#define MANY 3000
#define WORD(variable) (char *)&(variable), sizeof(variable)

static void many_requests(void) {
    static RCCE_SEND_REQUEST sends[MANY];
    static RCCE_RECV_REQUEST recvs[MANY];
    static int out[MANY], in[MANY];
    int index, done = 0;
    for (index = 0; index < MANY / ranks; index++) {
        int status = RCCE_irecv(WORD(in[index]), previous, &recvs[index]);
        CHECK(status == (index == 0 ? iRCCE_PENDING : iRCCE_RESERVED));
    }
    OK(iRCCE_barrier(NULL));
    for (index = 0; index < MANY / ranks; index++) {
        out[index] = me + index;
        RCCE_isend(WORD(out[index]), next, &sends[index]);
    }
    /* Testing the last request alone moves the first, in both directions. */
    while (!done) RCCE_irecv_test(&recvs[index - 1], &done);
    OK(RCCE_irecv_push());
    OK(RCCE_isend_wait(NULL));
    OK(RCCE_isend_push());
    OK(RCCE_isend_test(&sends[0], NULL));
    while (index--) CHECK(in[index] == previous + index && recvs[index].privbuf == (char *)&in[index]);
    CHECK(iRCCE_get_dest(&sends[0]) == next && iRCCE_get_size(&sends[0], NULL) == sizeof(int));
}

static void cancelling(void) {
    iRCCE_SEND_REQUEST first, second;
    iRCCE_RECV_REQUEST wildcard, named;
    int word = 5, got = 0, cancelled;
    OK(meet());
    CHECK(iRCCE_irecv(WORD(got), iRCCE_ANY_SOURCE, &wildcard) == iRCCE_RESERVED);
    OK(iRCCE_irecv_cancel(&wildcard, &cancelled));
    CHECK(cancelled && iRCCE_irecv_cancel(&wildcard, &cancelled) == iRCCE_NOT_ENQUEUED && !cancelled);
    OK(meet());
    CHECK(iRCCE_issend(WORD(word), next, &first) == iRCCE_PENDING);
    CHECK(iRCCE_issend(WORD(word), next, &second) == iRCCE_RESERVED);
    OK(iRCCE_isend_cancel(&second, &cancelled));
    CHECK(iRCCE_isend_cancel(&first, &cancelled) == iRCCE_PENDING);
    OK(meet());
    CHECK(iRCCE_irecv_test(&wildcard, NULL) == iRCCE_NOT_ENQUEUED && got == 0);
    iRCCE_isrecv(WORD(got), previous, &named);
    OK(iRCCE_isrecv_wait(&named));
    OK(iRCCE_issend_wait(&first));
    CHECK(got == 5);
    CHECK(iRCCE_isend(WORD(word), ranks, &first) == RCCE_ERROR_ID && iRCCE_isend_wait(&first) == RCCE_ERROR_ID);
}

static void wildcards(void) {
    static char text[100000];
    iRCCE_SEND_REQUEST sends[3];
    iRCCE_RECV_REQUEST older, newer;
    int words[2] = {1, 2}, got[2], index, source, found, served[RCCE_MAXNP] = {0};
    OK(meet());
    iRCCE_irecv(WORD(got[0]), iRCCE_ANY_SOURCE, &older);
    iRCCE_irecv(WORD(got[1]), previous, &newer);
    for (index = 0; index < 2; index++) iRCCE_isend(WORD(words[index]), next, &sends[index]);
    OK(iRCCE_irecv_wait(NULL));
    CHECK(got[0] == 1 && got[1] == 2 && older.source == previous && iRCCE_get_source(&older) == previous);
    OK(iRCCE_isend_wait(NULL));

    OK(meet());
    text[99998] = 3;
    iRCCE_irecv(text + 50000, iRCCE_ANY_LENGTH, iRCCE_ANY_SOURCE, &older);
    OK(iRCCE_isend(text, 40000 + me, next, NULL));
    OK(iRCCE_irecv_wait(&older));
    CHECK(iRCCE_get_size(NULL, &older) == 40000 + (size_t)previous && text[99998] == 3);

    /* Every rank is served once before any is served twice, and no bytes are a message too. */
    OK(meet());
    for (index = 0; me != 0 && index < 2; index++) iRCCE_isend(NULL, 0, 0, &sends[index]);
    OK(meet());
    for (index = 0; me == 0 && index < 2 * (ranks - 1); index++) {
        OK(iRCCE_probe(iRCCE_ANY_SOURCE, &source));
        OK(iRCCE_recv(text, iRCCE_ANY_LENGTH, iRCCE_ANY_SOURCE));
        CHECK(iRCCE_get_source(NULL) == source && iRCCE_get_length() == 0);
        CHECK(served[source]++ == index / (ranks - 1));
    }
    OK(iRCCE_isend_wait(NULL));
    OK(meet());
    OK(iRCCE_iprobe(iRCCE_ANY_SOURCE, &source, &found));
    CHECK(!found);
    OK(meet());
    if (me == 0) OK(iRCCE_send(text, 9, 1));
    while (me == 1 && !found) OK(iRCCE_recv_test(text, iRCCE_ANY_LENGTH, 0, &found));
    CHECK(me != 1 || iRCCE_get_length() == 9);
}

static void wait_lists(void) {
    iRCCE_WAIT_LIST list;
    iRCCE_SEND_REQUEST sends[2], *sent;
    iRCCE_RECV_REQUEST recvs[2], *received;
    int got[2], round, index, done;
    iRCCE_init_wait_list(&list);
    for (round = 0; round < 4; round++) {
        for (index = 0; index < 2; index++) {
            iRCCE_irecv(WORD(got[index]), previous, &recvs[index]);
            iRCCE_isend(WORD(round), next, &sends[index]);
        }
        iRCCE_add_to_wait_list(&list, &sends[0], &recvs[0]);
        iRCCE_add_send_to_wait_list(&list, &sends[1]);
        iRCCE_add_recv_to_wait_list(&list, &recvs[1]);
        if (round == 0) OK(iRCCE_wait_all(&list));
        for (done = 0; round == 1 && !done;) iRCCE_test_all(&list, &done);
        for (index = 0; round > 1 && index < 4; index++) {
            if (round == 2) OK(iRCCE_wait_any(&list, &sent, &received));
            while (round == 3 && iRCCE_test_any(&list, &sent, &received) != iRCCE_SUCCESS) continue;
            CHECK(sent ? !received && sent->finished : received->finished);
        }
        CHECK(!list.first && got[0] == round && got[1] == round);
    }
    CHECK(iRCCE_wait_any(&list, &sent, &received) == iRCCE_PENDING && !sent && !received);
}

static void multicast(void) {
    int word = me;
    OK(me == 1 ? iRCCE_msend(WORD(word)) : iRCCE_mrecv(WORD(word), 1));
    word += me;
    OK(iRCCE_mcast(WORD(word), ranks - 1));
    word += me;
    OK(iRCCE_bcast(WORD(word), 1, RCCE_COMM_WORLD));
    CHECK(word == ranks + 1);
}

static void flags_and_counters(void) {
    RCCE_FLAG plain, tagged;
    RCCE_FLAG_STATUS value;
    iRCCE_AIR *counter;
    t_vcharp block = iRCCE_malloc(5);
    char tag[40], seen[40] = {0};
    int has_it, old;
    memset(tag, 'a' + me, sizeof tag);
    OK(iRCCE_flag_alloc(&plain));
    OK(iRCCE_flag_alloc_tagged(&tagged));
    OK(iRCCE_put(block, (t_vcharp)tag, 5, next));
    OK(iRCCE_flag_write(&plain, 77, next));
    OK(iRCCE_flag_write_tagged(&tagged, 1, next, tag, sizeof tag));
    OK(iRCCE_wait_until(plain, 77));
    OK(iRCCE_flag_read(plain, &value, next));
    CHECK(value == 77 && block[4] == (unsigned char)('a' + previous));
    OK(iRCCE_wait_tagged(tagged, 1, seen, sizeof seen));
    CHECK(iRCCE_get_max_tagged_len() == 28 && seen[27] == (char)('a' + previous) && seen[28] == 0);
    OK(iRCCE_flag_read_tagged(tagged, &value, next, seen, 1));
    OK(iRCCE_test_tagged(tagged, 0, &has_it, seen, 1));
    OK(iRCCE_get((t_vcharp)seen + 1, block, 1, next));
    CHECK(value == 1 && !has_it && seen[0] == tag[0] && seen[1] == tag[0]);
    iRCCE_memcpy_put(seen, "in", 2);
    CHECK(memcmp(iRCCE_memcpy_get(tag, seen, 2), "in", 2) == 0);

    OK(iRCCE_atomic_alloc(&counter));
    if (me == 0) OK(iRCCE_atomic_write(counter, 100));
    OK(iRCCE_barrier(&RCCE_COMM_WORLD));
    OK(iRCCE_atomic_inc(counter, &old));
    OK(meet());
    OK(iRCCE_atomic_read(counter, &value));
    CHECK(old >= 100 && old < value && value == 100 + ranks);
}

int RCCE_APP(int argc, char **argv) {
    iRCCE_RECV_REQUEST request;
    int word, round, cancelled;
    start(&argc, &argv);
    OK(iRCCE_init());
    many_requests();
    cancelling();
    wildcards();
    wait_lists();
    multicast();
    flags_and_counters();
    if (me == 0) {
        /* A server may go on polling for clients that have finished. */
        double begun = RCCE_wtime();
        iRCCE_irecv(WORD(word), 1, &request);
        for (round = 0; round < 100000 && RCCE_wtime() < begun + 0.2; round++)
            CHECK(iRCCE_irecv_test(&request, NULL) == iRCCE_PENDING);
        OK(iRCCE_irecv_cancel(&request, &cancelled));
    }
    return RCCE_finalize();
}
