/* What RWTH added to RCCE.h, with that header alone. */
#define _POSIX_C_SOURCE 199309L
#define RCCE_H_ALONE
#include <time.h>

#include "check.h"

#ifndef _RCCE
#error RCCE.h defines _RCCE
#endif

static char sent[100001], received[100001];

static void fill(int seed) {
    size_t i;
    for (i = 0; i < sizeof sent; i++) sent[i] = (char)(i * 7 + i / 251 + seed);
}

static int holds(size_t len, int seed) {
    fill(seed);
    return memcmp(sent, received, len) == 0;
}

static void boards(void) {
    CHECK(RCCE_dev() == 0 && RCCE_num_dev() == RCCE_MAX_BOARDS && RCCE_dev_ue() == me);
    CHECK(RCCE_num_ues_dev(0) == ranks && RCCE_num_ues_dev(1) == 0 && ranks <= RCCE_MAXNP_PER_BOARD);
    CHECK(RCCE_ue_to_dev(ranks - 1) == 0 && RCCE_ue_to_dev(ranks) == -1);
}

static void requests(void) {
    RCCE_SEND_REQUEST first, second;
    RCCE_RECV_REQUEST large, small;
    char word[4] = "abc", got[4] = "";
    int done = 1;
    fill(me);
    CHECK(RCCE_irecv(received, sizeof received, previous, &large) == RCCE_PENDING);
    CHECK(RCCE_irecv(got, 4, previous, &small) == RCCE_RESERVED && RCCE_REJECTED == -3);
    CHECK(RCCE_irecv_test(&large, &done) == RCCE_PENDING && !done);
    CHECK(RCCE_irecv_push(previous) == RCCE_PENDING && RCCE_irecv_push(me) == RCCE_SUCCESS);
    CHECK(large.next == &small && small.next == NULL && !large.finished && large.wsize == 0);
    CHECK(large.privbuf == received && large.bufptr == received && large.source == previous);
    CHECK(large.size == sizeof received && large.remainder == large.size % large.chunk);
    CHECK(large.nbytes == large.chunk && small.nbytes == 4 && large.label == 0 && !large.combuf);
    CHECK(large.subchunk1 == large.chunk && large.subchunk2 == large.chunk && !large.started);
    CHECK(large.sync == 1 && large.flag_set_value == RCCE_FLAG_SET && large.ready != large.sent);
    OK(RCCE_test_flag(*large.ready, RCCE_FLAG_UNSET, &done));
    CHECK(done);
    OK(meet());
    RCCE_isend(sent, sizeof sent, next, &first);
    RCCE_isend(word, 4, next, &second);
    while (RCCE_isend_push(next) != RCCE_SUCCESS) continue;
    OK(RCCE_isend_test(&first, &done));
    OK(RCCE_isend_wait(&second));
    OK(RCCE_irecv_wait(&small));
    CHECK(done && first.finished && first.dest == next && first.wsize == sizeof sent && !first.next);
    CHECK(large.finished && large.started && large.bufptr == received + sizeof received);
    CHECK(holds(sizeof received, previous) && strcmp(got, "abc") == 0);
}

/* Rank 0 sends, and the last rank receives. */
static void messages(void) {
    char tag[28] = "first tag", seen[28] = "";
    t_vcharp message = NULL;
    int is_there = 1, last = ranks - 1;
    fill(5);
    OK(RCCE_recv_probe(previous, &is_there, &message));
    CHECK(!is_there && !message);
    OK(meet());
    if (me == 0) {
        OK(RCCE_send_pipe(sent, sizeof sent, last));
        OK(RCCE_send_tagged(sent, 40, last, tag, sizeof tag));
        strcpy(tag, "2nd");
        OK(RCCE_send_tagged(sent, 0, last, tag, 4));
        OK(RCCE_send(sent, sizeof sent, last));
        OK(RCCE_send(sent + 1, 9, last));
        OK(RCCE_send_mcast(sent, 5000));
        return;
    }
    if (me == last) {
        OK(RCCE_recv_pipe(received, sizeof received, 0));
        CHECK(holds(sizeof received, 5));
        while (!is_there) OK(RCCE_recv_probe_tagged(0, &is_there, &message, seen, sizeof seen));
        CHECK(strcmp(seen, "first tag") == 0 && message[39] == (unsigned char)sent[39]);
        memset(received, 0, 40);
        OK(RCCE_recv_tagged(received, 40, 0, memset(seen, 0, sizeof seen), 5));
        CHECK(strcmp(seen, "first") == 0 && holds(40, 5));
        OK(RCCE_recv_tagged(NULL, 0, 0, seen, sizeof seen));
        CHECK(strcmp(seen, "2nd") == 0);
        do OK(RCCE_recv_probe(0, &is_there, &message));
        while (!is_there);
        CHECK(!message);
        OK(RCCE_recv_cancel(sizeof sent, 0));
        OK(RCCE_recv(received, 9, 0));
        CHECK(memcmp(received, sent + 1, 9) == 0);
    }
    memset(received, 0, 5000);
    OK(RCCE_recv_mcast(received, 5000, 0));
    CHECK(holds(5000, 5));
}

static void flags(void) {
    RCCE_FLAG flag;
    RCCE_FLAG_STATUS value = RCCE_FLAG_UNSET;
    int has_it = 0, number = me, got = -1;
    OK(RCCE_flag_alloc_tagged(&flag));
    OK(RCCE_flag_write_tagged(&flag, RCCE_FLAG_SET, next, &number, sizeof number));
    OK(RCCE_wait_tagged(flag, RCCE_FLAG_SET, &got, sizeof got));
    CHECK(got == previous && RCCE_get_max_tagged_len() == 28);
    OK(meet());
    OK(RCCE_flag_read_tagged(flag, &value, next, &got, sizeof got));
    CHECK(value == RCCE_FLAG_SET && got == me);
    OK(RCCE_test_tagged(flag, RCCE_FLAG_SET, &has_it, &got, sizeof got));
    CHECK(has_it && got == previous);
    OK(RCCE_test_flag(flag, RCCE_FLAG_UNSET, &has_it));
    CHECK(!has_it);
    OK(RCCE_flag_free_tagged(&flag));
}

static void memory(void) {
    t_vcharp own = RCCE_malloc(32), theirs = RCCE_palloc(32, next), shared, after;
    unsigned char byte = (unsigned char)me;
    char word[4];
    CHECK(RCCE_memcpy(word, "abc", 4) == word && RCCE_memcpy_put(word, "x", 1) && RCCE_memcpy_get(word + 1, "y", 1));
    CHECK(strcmp(word, "xyc") == 0 && !RCCE_palloc(32, ranks));
    OK(RCCE_put_flag(own + 33, &byte, 1, next));
    CHECK(theirs[1] == me);
    OK(meet());
    OK(RCCE_get_flag(&byte, own + 33, 1, me));
    CHECK(byte == previous);
    RCCE_free(theirs);
    CHECK(RCCE_malloc(32) == own + 32);

    shared = RCCE_shrealloc(NULL, 64);
    after = RCCE_shmalloc(32);
    shared[me] = (unsigned char)(me + 1);
    shared = RCCE_shrealloc(shared, 5000);
    CHECK(shared > after && shared[me] == me + 1);
    shared[me] += 100;
    OK(meet());
    CHECK(RCCE_shrealloc(shared, 48) == shared && shared[next] == next + 101);
    CHECK(RCCE_shmalloc(128) == shared + 64 && !RCCE_shrealloc(after, 0));
}

static tree_t tree;

static int along_the_tree(RCCE_COMM *comm) { return RCCE_tree_barrier(comm, &tree); }

static int alone(int rank, void *unused) { return (void)unused, rank; }

static int split(RCCE_COMM *comm) {
    RCCE_COMM own;
    return (void)comm, RCCE_comm_split(alone, NULL, &own);
}

/* None may leave before the last rank, which is late, has come. */
static void barriers(void) {
    int (*const all[])(RCCE_COMM *) = {
        RCCE_tournament_barrier, RCCE_tournament_fixed_barrier, RCCE_dissemination_barrier, RCCE_TNS_barrier,
        RCCE_AIR_barrier, RCCE_AIR_barrier2, along_the_tree, split,
        RCCE_nb_barrier, RCCE_nb_TNS_barrier, RCCE_nb_AIR_barrier};
    const struct timespec a_while = {0, 3000000};
    t_vcharp come = RCCE_shmalloc(32);
    int i, status;
    OK(RCCE_tree_init(&RCCE_COMM_WORLD, &tree, 3));
    CHECK(tree.parent == (me + 2) / 3 - 1 && (tree.num_children > 0) == (3 * me + 1 < ranks));
    for (i = 0; i < tree.num_children; i++) CHECK(tree.child[i] == 3 * me + 1 + i && tree.child[i] < ranks);
    for (i = 0; i < 11; i++) {
        if (me == 0 && i >= 8) {
            CHECK(all[i](&RCCE_COMM_WORLD) == RCCE_PENDING);
            OK(RCCE_send(sent, 1, ranks - 1));
        } else if (me == ranks - 1) {
            if (i >= 8) OK(RCCE_recv(received, 1, 0));
            nanosleep(&a_while, NULL);
            come[16 + i] = 1;
        }
        do status = all[i](&RCCE_COMM_WORLD);
        while (status == RCCE_PENDING && i >= 8);
        CHECK(status == RCCE_SUCCESS && come[16 + i]);
    }
}

int RCCE_APP(int argc, char **argv) {
    start(&argc, &argv);
    CHECK(RCCE_P_COMM.size == RCCE_power_domain_size() && RCCE_P_COMM.member[RCCE_P_COMM.my_rank] == me);
    CHECK(RCCE_P_COMM.member[0] == RCCE_power_domain_master());
    OK(RCCE_barrier(&RCCE_P_COMM));
    boards();
    barriers();
    requests();
    messages();
    flags();
    memory();
    return RCCE_finalize();
}
