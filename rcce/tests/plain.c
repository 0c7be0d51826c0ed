/* RCCE's plain interface. It never calls RCCE_finalize. */
#include "check.h"

#define BIG (24 << 20)

static int parity(int rank, void *modulus) { return rank % *(int *)modulus; }

static int descending(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }

static void messages(void) {
    char on_stack[BIG];
    int is_there = 1, word = me;
    volatile int *has_received = (volatile int *)RCCE_shmalloc(sizeof(int));
    if (me == 0) {
        memset(on_stack, 7, BIG);
        OK(RCCE_send(on_stack, BIG, 1));
        OK(RCCE_send((char *)&word, sizeof word, 1));
        CHECK(*has_received);
    } else if (me == 1) {
        double begun = RCCE_wtime();
        OK(RCCE_recv(on_stack, BIG, 0));
        CHECK(on_stack[0] == 7 && on_stack[BIG - 1] == 7);
        OK(RCCE_wait_until(RCCE_sent_flag[0], RCCE_FLAG_SET));
        CHECK(RCCE_probe(RCCE_sent_flag[0]) && !RCCE_probe(RCCE_ready_flag[0]));
        while (RCCE_wtime() < begun + 0.1) continue;
        *has_received = 1;
        OK(RCCE_recv_test((char *)&word, sizeof word, 0, &is_there));
        CHECK(is_there && word == 0);
    }
    OK(meet());
    OK(RCCE_recv_test((char *)&word, sizeof word, previous, &is_there));
    CHECK(!is_there);
    OK(RCCE_send(NULL, 0, next));
    OK(RCCE_recv(NULL, 0, next));
    CHECK(RCCE_send(on_stack, 1, ranks) == RCCE_ERROR_ID);
    CHECK(RCCE_recv(on_stack, 1, -1) == RCCE_ERROR_ID);
    RCCE_shfree((t_vcharp)has_received);
}

static float term(int rank) { return (rank % 3 ? 1e-3f : 1e5f) * (float)(rank + 1) / 7; }

static void reductions(RCCE_COMM comm) {
    static long longs[10000], products[10000];
    int place, root = comm.size - 1, least = me, size, rank;
    float mine = term(me), sum = 0, serial = term(comm.member[root]);
    double most = 0, mine_too = me;
    OK(RCCE_comm_size(comm, &size));
    OK(RCCE_comm_rank(comm, &rank));
    CHECK(size == comm.size && comm.member[rank] == me && rank == comm.my_rank);

    for (place = 0; place < root; place++) serial += term(comm.member[place]);
    OK(RCCE_reduce((char *)&mine, (char *)&sum, 1, RCCE_FLOAT, RCCE_SUM, root, comm));
    CHECK(sum == (rank == root ? serial : 0) && mine == term(me));
    OK(RCCE_allreduce((char *)&least, (char *)&least, 1, RCCE_INT, RCCE_MIN, comm));
    OK(RCCE_allreduce((char *)&mine_too, (char *)&most, 1, RCCE_DOUBLE, RCCE_MAX, comm));
    CHECK(least == comm.member[0] && most == comm.member[root]);
    for (place = 0; place < 10000; place++) longs[place] = rank == root ? place : -1;
    OK(RCCE_allreduce((char *)longs, (char *)products, 10000, RCCE_LONG, RCCE_PROD, comm));
    CHECK(products[9999] == (root % 2 ? -9999 : 9999));
    OK(RCCE_bcast((char *)longs, sizeof longs, root, comm));
    CHECK(longs[9999] == 9999);

    CHECK(RCCE_bcast((char *)longs, 1, size, comm) == RCCE_ERROR_ID);
    CHECK(RCCE_allreduce((char *)&least, (char *)&least, 1, 0, RCCE_MIN, comm) == RCCE_ERROR_ILLEGAL_TYPE);
    CHECK(RCCE_allreduce((char *)&least, (char *)&least, 1, RCCE_INT, 0, comm) == RCCE_ERROR_ILLEGAL_OP);
    OK(RCCE_barrier(&comm));
}

static void shared_memory(void) {
    volatile int *count = (volatile int *)RCCE_shmalloc(RCCE_SHM_SIZE_MAX), *theirs = count;
    int round;
    OK(RCCE_bcast((char *)&theirs, sizeof theirs, 0, RCCE_COMM_WORLD));
    CHECK(count && theirs == count && !RCCE_shmalloc((size_t)-1));
    if (me == 0) *count = 0;
    RCCE_shflush();
    OK(meet());
    for (round = 0; round < 200; round++) {
        OK(RCCE_acquire_lock(ranks - 1));
        *count = *count + 1;
        OK(RCCE_DCMflush());
        OK(RCCE_release_lock(ranks - 1));
    }
    if (me == 0) OK(RCCE_acquire_lock(0));
    OK(meet());
    RCCE_fence();
    RC_cache_invalidate();
    CHECK(*count == 200 * ranks);
    /* Any rank may release a lock. */
    if (me == 1) OK(RCCE_release_lock(0));
    if (me == 0) OK(RCCE_acquire_lock(0));
}

static void errors(void) {
    char text[RCCE_MAX_ERROR_STRING];
    int code, len, numbers[3] = {1, 3, 2};
    for (code = RCCE_ERROR_TARGET; code <= RCCE_ERROR_NO_MULTICAST_SUPPORT; code++) {
        OK(RCCE_error_string(code, text, &len));
        CHECK(len > 0 && len < RCCE_MAX_ERROR_STRING && strlen(text) == (size_t)len);
    }
    CHECK(RCCE_error_string(code, text, &len) == RCCE_ERROR_INVALID_ERROR_CODE);
    CHECK(RCCE_debug_set(5) == RCCE_ERROR_DEBUG_FLAG);
    OK(RCCE_debug_set(RCCE_DEBUG_ALL));
    OK(RCCE_debug_unset(RCCE_DEBUG_COMM));
    CHECK(RCCE_acquire_lock(ranks) == RCCE_ERROR_ID);
    OK(RCCE_qsort((char *)numbers, 3, sizeof(int), descending));
    CHECK(numbers[0] == 3 && numbers[2] == 1);
}

static void power(void) {
    RCCE_REQUEST request;
    int divider, level, is_master = RCCE_power_domain_master() == me;
    OK(RCCE_debug_unset(RCCE_DEBUG_ALL));
    CHECK(RCCE_power_domain() == me % 12 / 4 + me / 24 * 3);
    CHECK(ranks < 48 || RCCE_power_domain_size() == 8);
    OK(RCCE_iset_power(99, &request, &divider, &level));
    CHECK(divider == 16 && level == 0);
    CHECK(!is_master || RCCE_iset_power(2, &request, &divider, &level) == RCCE_ERROR_MULTIPLE_RPC_REQUESTS);
    OK(RCCE_wait_power(&request));
    CHECK(!is_master || RCCE_wait_power(&request) == RCCE_ERROR_NO_ACTIVE_RPC_REQUEST);
    CHECK(!is_master || RCCE_set_frequency_divider(2, &divider) == RCCE_ERROR_FREQUENCY_EXCEEDED);
    OK(RCCE_set_frequency_divider(4, &divider));
    CHECK(divider == 4);
}

int RCCE_APP(int argc, char **argv) {
    RCCE_COMM half;
    int two = 2;
    start(&argc, &argv);
    CHECK(argc == 2 && strcmp(argv[1], "-an argument") == 0);
    CHECK(RCCE_IAM == me && RCCE_NP == ranks && RC_COREID[me] == RC_MY_COREID);
    messages();
    reductions(RCCE_COMM_WORLD);
    OK(RCCE_comm_split(parity, &two, &half));
    CHECK(half.size == (ranks + 1 - me % 2) / 2 && half.my_rank == me / 2);
    reductions(half);
    OK(RCCE_comm_free(&half));
    shared_memory();
    errors();
    power();
    return 0;
}
