/* Uses the C headers of mpb 0.1.0 as its users do. Never edit it: see README.md.
 * It is C89 and C++, and builds with and without GORY. */
#include "RCCE.h"
#include "RCCE_lib.h"
#include "iRCCE.h"
#include "iRCCE_lib.h"

#define CHECK(holds) ((holds) ? (void)0 : failed(__LINE__))
#define OK(call) CHECK((call) == RCCE_SUCCESS)

static int me, ranks, next, previous;

static void failed(int line) {
    fprintf(stderr, "rcce.c:%d: failed on rank %d\n", line, me);
    exit(1);
}

/* The function links, and has this type. */
#define IS(result, name, parameters) \
    { \
        result(*volatile function) parameters = name; \
        CHECK(function != NULL); \
    }

static void functions(void) {
    IS(int, RCCE_init, (int *, char ***))
    IS(int, RCCE_finalize, (void))
    IS(int, RCCE_ue, (void))
    IS(int, RCCE_num_ues, (void))
    IS(double, RCCE_wtime, (void))
    IS(int, RCCE_barrier, (RCCE_COMM *))
    IS(void, RCCE_fence, (void))
    IS(int, RCCE_comm_split, (int (*)(int, void *), void *, RCCE_COMM *))
    IS(int, RCCE_comm_size, (RCCE_COMM, int *))
    IS(int, RCCE_comm_rank, (RCCE_COMM, int *))
    IS(int, RCCE_comm_free, (RCCE_COMM *))
    IS(t_vcharp, RCCE_shmalloc, (size_t))
    IS(void, RCCE_shfree, (t_vcharp))
    IS(void, RCCE_shflush, (void))
    IS(int, RCCE_DCMflush, (void))
    IS(int, RCCE_acquire_lock, (int))
    IS(int, RCCE_release_lock, (int))
    IS(int, RCCE_error_string, (int, char *, int *))
    IS(int, RCCE_debug_set, (int))
    IS(int, RCCE_debug_unset, (int))
    IS(int, RCCE_power_domain, (void))
    IS(int, RCCE_power_domain_master, (void))
    IS(int, RCCE_power_domain_size, (void))
    IS(int, RCCE_iset_power, (int, RCCE_REQUEST *, int *, int *))
    IS(int, RCCE_wait_power, (RCCE_REQUEST *))
    IS(int, RCCE_set_frequency_divider, (int, int *))
    IS(t_vcharp, RCCE_malloc, (size_t))
    IS(t_vcharp, RCCE_malloc_request, (size_t, size_t *))
    IS(void, RCCE_free, (t_vcharp))
    IS(int, RCCE_put, (t_vcharp, t_vcharp, int, int))
    IS(int, RCCE_get, (t_vcharp, t_vcharp, int, int))
    IS(int, RCCE_put_char, (t_vcharp, t_vcharp, int))
    IS(int, RCCE_get_char, (t_vcharp, t_vcharp, int))
    IS(int, RCCE_flag_alloc, (RCCE_FLAG *))
    IS(int, RCCE_flag_free, (RCCE_FLAG *))
    IS(int, RCCE_flag_write, (RCCE_FLAG *, RCCE_FLAG_STATUS, int))
    IS(int, RCCE_flag_read, (RCCE_FLAG, RCCE_FLAG_STATUS *, int))
    IS(int, RCCE_wait_until, (RCCE_FLAG, RCCE_FLAG_STATUS))
#ifdef GORY
    IS(int, RCCE_send, (char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int))
    IS(int, RCCE_recv, (char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int))
    IS(int, RCCE_recv_test, (char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int, int *))
#else
    IS(int, RCCE_send, (char *, size_t, int))
    IS(int, RCCE_recv, (char *, size_t, int))
    IS(int, RCCE_recv_test, (char *, size_t, int, int *))
    IS(int, RCCE_bcast, (char *, size_t, int, RCCE_COMM))
    IS(int, RCCE_reduce, (char *, char *, int, int, int, int, RCCE_COMM))
    IS(int, RCCE_allreduce, (char *, char *, int, int, int, RCCE_COMM))
#endif
    IS(int, RCCE_probe, (RCCE_FLAG))
    IS(int, RCCE_qsort, (char *, size_t, size_t, int (*)(const void *, const void *)))
    IS(void, RC_cache_invalidate, (void))
    IS(int, iRCCE_init, (void))
    IS(int, iRCCE_barrier, (RCCE_COMM *))
    IS(int, iRCCE_isend, (char *, ssize_t, int, iRCCE_SEND_REQUEST *))
    IS(int, iRCCE_issend, (char *, ssize_t, int, iRCCE_SEND_REQUEST *))
    IS(int, iRCCE_irecv, (char *, ssize_t, int, iRCCE_RECV_REQUEST *))
    IS(int, iRCCE_isrecv, (char *, ssize_t, int, iRCCE_RECV_REQUEST *))
    IS(int, iRCCE_isend_test, (iRCCE_SEND_REQUEST *, int *))
    IS(int, iRCCE_irecv_test, (iRCCE_RECV_REQUEST *, int *))
    IS(int, iRCCE_isend_wait, (iRCCE_SEND_REQUEST *))
    IS(int, iRCCE_irecv_wait, (iRCCE_RECV_REQUEST *))
    IS(int, iRCCE_isend_push, (void))
    IS(int, iRCCE_irecv_push, (void))
    IS(int, iRCCE_isend_cancel, (iRCCE_SEND_REQUEST *, int *))
    IS(int, iRCCE_irecv_cancel, (iRCCE_RECV_REQUEST *, int *))
    IS(int, iRCCE_ssend, (char *, ssize_t, int))
    IS(int, iRCCE_srecv, (char *, ssize_t, int))
    IS(int, iRCCE_srecv_test, (char *, ssize_t, int, int *))
    IS(int, iRCCE_probe, (int, int *))
    IS(int, iRCCE_iprobe, (int, int *, int *))
    IS(int, iRCCE_get_dest, (iRCCE_SEND_REQUEST *))
    IS(int, iRCCE_get_source, (iRCCE_RECV_REQUEST *))
    IS(size_t, iRCCE_get_size, (iRCCE_SEND_REQUEST *, iRCCE_RECV_REQUEST *))
    IS(size_t, iRCCE_get_length, (void))
    IS(void, iRCCE_init_wait_list, (iRCCE_WAIT_LIST *))
    IS(void, iRCCE_add_to_wait_list, (iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST *, iRCCE_RECV_REQUEST *))
    IS(void, iRCCE_add_send_to_wait_list, (iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST *))
    IS(void, iRCCE_add_recv_to_wait_list, (iRCCE_WAIT_LIST *, iRCCE_RECV_REQUEST *))
    IS(int, iRCCE_test_all, (iRCCE_WAIT_LIST *, int *))
    IS(int, iRCCE_wait_all, (iRCCE_WAIT_LIST *))
    IS(int, iRCCE_test_any, (iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST **, iRCCE_RECV_REQUEST **))
    IS(int, iRCCE_wait_any, (iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST **, iRCCE_RECV_REQUEST **))
    IS(int, iRCCE_msend, (char *, ssize_t))
    IS(int, iRCCE_mrecv, (char *, ssize_t, int))
    IS(int, iRCCE_mcast, (char *, size_t, int))
    IS(int, iRCCE_bcast, (char *, size_t, int, RCCE_COMM))
    IS(t_vcharp, iRCCE_malloc, (size_t))
    IS(int, iRCCE_put, (t_vcharp, t_vcharp, int, int))
    IS(int, iRCCE_get, (t_vcharp, t_vcharp, int, int))
    IS(void *, iRCCE_memcpy_put, (void *, const void *, size_t))
    IS(void *, iRCCE_memcpy_get, (void *, const void *, size_t))
    IS(int, iRCCE_flag_alloc, (RCCE_FLAG *))
    IS(int, iRCCE_flag_write, (RCCE_FLAG *, RCCE_FLAG_STATUS, int))
    IS(int, iRCCE_flag_read, (RCCE_FLAG, RCCE_FLAG_STATUS *, int))
    IS(int, iRCCE_wait_until, (RCCE_FLAG, RCCE_FLAG_STATUS))
    IS(int, iRCCE_flag_alloc_tagged, (RCCE_FLAG *))
    IS(int, iRCCE_flag_write_tagged, (RCCE_FLAG *, RCCE_FLAG_STATUS, int, void *, int))
    IS(int, iRCCE_flag_read_tagged, (RCCE_FLAG, RCCE_FLAG_STATUS *, int, void *, int))
    IS(int, iRCCE_wait_tagged, (RCCE_FLAG, RCCE_FLAG_STATUS, void *, int))
    IS(int, iRCCE_test_tagged, (RCCE_FLAG, RCCE_FLAG_STATUS, int *, void *, int))
    IS(int, iRCCE_get_max_tagged_len, (void))
    IS(int, iRCCE_atomic_alloc, (iRCCE_AIR **))
    IS(int, iRCCE_atomic_inc, (iRCCE_AIR *, int *))
    IS(int, iRCCE_atomic_read, (iRCCE_AIR *, int *))
    IS(int, iRCCE_atomic_write, (iRCCE_AIR *, int))
    IS(int, iRCCE_send, (char *, ssize_t, int))
    IS(int, iRCCE_recv, (char *, ssize_t, int))
    IS(int, iRCCE_recv_test, (char *, ssize_t, int, int *))
    IS(int, iRCCE_issend_test, (iRCCE_SEND_REQUEST *, int *))
    IS(int, iRCCE_issend_wait, (iRCCE_SEND_REQUEST *))
    IS(int, iRCCE_issend_push, (void))
    IS(int, iRCCE_isrecv_test, (iRCCE_RECV_REQUEST *, int *))
    IS(int, iRCCE_isrecv_wait, (iRCCE_RECV_REQUEST *))
    IS(int, iRCCE_isrecv_push, (void))
    IS(int, RCCE_isend, (char *, ssize_t, int, iRCCE_SEND_REQUEST *))
    IS(int, RCCE_isend_test, (iRCCE_SEND_REQUEST *, int *))
    IS(int, RCCE_isend_wait, (iRCCE_SEND_REQUEST *))
    IS(int, RCCE_isend_push, (void))
    IS(int, RCCE_irecv, (char *, ssize_t, int, iRCCE_RECV_REQUEST *))
    IS(int, RCCE_irecv_test, (iRCCE_RECV_REQUEST *, int *))
    IS(int, RCCE_irecv_wait, (iRCCE_RECV_REQUEST *))
    IS(int, RCCE_irecv_push, (void))
}

static void constants(void) {
    CHECK(LOG2_LINE_SIZE == 5);
    CHECK(RCCE_LINE_SIZE == 32);
    CHECK(RCCE_MAXNP == 48);
    CHECK(RCCE_BUFF_SIZE_MAX == 8192);
    CHECK(RCCE_SUCCESS == 0);
    CHECK(RCCE_ERROR_BASE == 1234321);
    CHECK(RCCE_ERROR_TARGET == RCCE_ERROR_BASE + 1);
    CHECK(RCCE_ERROR_SOURCE == RCCE_ERROR_BASE + 2);
    CHECK(RCCE_ERROR_ID == RCCE_ERROR_BASE + 3);
    CHECK(RCCE_ERROR_MESSAGE_LENGTH == RCCE_ERROR_BASE + 4);
    CHECK(RCCE_ERROR_FLAG_UNDEFINED == RCCE_ERROR_BASE + 5);
    CHECK(RCCE_ERROR_NUM_UES == RCCE_ERROR_BASE + 6);
    CHECK(RCCE_ERROR_DATA_OVERLAP == RCCE_ERROR_BASE + 7);
    CHECK(RCCE_ERROR_ALIGNMENT == RCCE_ERROR_BASE + 8);
    CHECK(RCCE_ERROR_DEBUG_FLAG == RCCE_ERROR_BASE + 9);
    CHECK(RCCE_ERROR_FLAG_NOT_IN_COMM_BUFFER == RCCE_ERROR_BASE + 10);
    CHECK(RCCE_ERROR_FLAG_STATUS_UNDEFINED == RCCE_ERROR_BASE + 11);
    CHECK(RCCE_ERROR_FLAG_NOT_ALLOCATED == RCCE_ERROR_BASE + 12);
    CHECK(RCCE_ERROR_VAL_UNDEFINED == RCCE_ERROR_BASE + 13);
    CHECK(RCCE_ERROR_INVALID_ERROR_CODE == RCCE_ERROR_BASE + 14);
    CHECK(RCCE_ERROR_RPC_NOT_ALLOCATED == RCCE_ERROR_BASE + 15);
    CHECK(RCCE_ERROR_RPC_INTERNAL == RCCE_ERROR_BASE + 16);
    CHECK(RCCE_ERROR_MULTIPLE_RPC_REQUESTS == RCCE_ERROR_BASE + 17);
    CHECK(RCCE_ERROR_FDIVIDER == RCCE_ERROR_BASE + 18);
    CHECK(RCCE_ERROR_FREQUENCY_EXCEEDED == RCCE_ERROR_BASE + 19);
    CHECK(RCCE_ERROR_NO_ACTIVE_RPC_REQUEST == RCCE_ERROR_BASE + 20);
    CHECK(RCCE_ERROR_STALE_RPC_REQUEST == RCCE_ERROR_BASE + 21);
    CHECK(RCCE_ERROR_COMM_UNDEFINED == RCCE_ERROR_BASE + 22);
    CHECK(RCCE_ERROR_ILLEGAL_OP == RCCE_ERROR_BASE + 23);
    CHECK(RCCE_ERROR_ILLEGAL_TYPE == RCCE_ERROR_BASE + 24);
    CHECK(RCCE_ERROR_MALLOC == RCCE_ERROR_BASE + 25);
    CHECK(RCCE_ERROR_COMM_INITIALIZED == RCCE_ERROR_BASE + 26);
    CHECK(RCCE_ERROR_CORE_NOT_IN_HOSTFILE == RCCE_ERROR_BASE + 27);
    CHECK(RCCE_ERROR_NO_MULTICAST_SUPPORT == RCCE_ERROR_BASE + 28);
    CHECK(RCCE_MAX_ERROR_STRING == 45);
    CHECK(RCCE_DEBUG_ALL == 111111);
    CHECK(RCCE_DEBUG_SYNCH == 111444);
    CHECK(RCCE_DEBUG_COMM == 111555);
    CHECK(RCCE_DEBUG_RPC == 111666);
    CHECK(RCCE_DEBUG_DEBUG == 111888);
    CHECK(RCCE_FLAG_SET == 1);
    CHECK(RCCE_FLAG_UNSET == 0);
    CHECK(RCCE_NUM_OPS == 4);
    CHECK(RCCE_OP_BASE == 23232323);
    CHECK(RCCE_SUM == RCCE_OP_BASE + 0);
    CHECK(RCCE_MIN == RCCE_OP_BASE + 1);
    CHECK(RCCE_MAX == RCCE_OP_BASE + 2);
    CHECK(RCCE_PROD == RCCE_OP_BASE + 3);
    CHECK(RCCE_TYPE_BASE == 63636363);
    CHECK(RCCE_INT == RCCE_TYPE_BASE + 0);
    CHECK(RCCE_LONG == RCCE_TYPE_BASE + 1);
    CHECK(RCCE_FLOAT == RCCE_TYPE_BASE + 2);
    CHECK(RCCE_DOUBLE == RCCE_TYPE_BASE + 3);
    CHECK(RCCE_COMM_INITIALIZED == 45328976);
    CHECK(RCCE_COMM_NOT_INITIALIZED == -45328976);
    CHECK(RCCE_POWER_DEFAULT == -99999);
    CHECK(iRCCE_ERROR == -1);
    CHECK(iRCCE_PENDING == -2);
    CHECK(iRCCE_RESERVED == -3);
    CHECK(iRCCE_NOT_ENQUEUED == -4);
    CHECK(iRCCE_MAX_TAGGED_LEN == 28);
    CHECK(iRCCE_WAIT_LIST_RECV_TYPE == 0);
    CHECK(iRCCE_WAIT_LIST_SEND_TYPE == 1);
}

static int parity(int rank, void *aux) {
    (void)aux;
    return rank % 2;
}

static void communicators(void) {
    RCCE_COMM half;
    int size;
    CHECK(RCCE_IAM == me && RCCE_NP == ranks && RC_COREID[me] == RC_MY_COREID);
    CHECK(RCCE_COMM_WORLD.size == ranks && RCCE_COMM_WORLD.my_rank == me);
    CHECK(RCCE_comm_buffer[me] != NULL && RCCE_BUFF_SIZE > 0 && RC_REFCLOCKGHZ > 0);
    OK(RCCE_comm_split(parity, NULL, &half));
    OK(RCCE_comm_size(half, &size));
    CHECK(size == (ranks + 1 - me % 2) / 2 && half.member[half.my_rank] == me);
    OK(RCCE_barrier(&half));
}

static void put_and_get(void) {
    RCCE_FLAG full;
    char out[RCCE_LINE_SIZE] = "mail", in[RCCE_LINE_SIZE] = "";
    t_vcharp box = RCCE_malloc(sizeof out);
    OK(RCCE_flag_alloc(&full));
    OK(RCCE_barrier(&RCCE_COMM_WORLD));
    OK(RCCE_put(box, (t_vcharp)out, sizeof out, next));
    OK(RCCE_flag_write(&full, RCCE_FLAG_SET, next));
    OK(RCCE_wait_until(full, RCCE_FLAG_SET));
    OK(RCCE_get((t_vcharp)in, box, sizeof in, me));
    CHECK(strcmp(in, "mail") == 0);
}

#ifdef GORY
static void messages(void) {
    RCCE_FLAG ready, sent;
    char text[RCCE_LINE_SIZE] = "";
    t_vcharp box = RCCE_malloc(sizeof text);
    OK(RCCE_flag_alloc(&ready));
    OK(RCCE_flag_alloc(&sent));
    OK(RCCE_barrier(&RCCE_COMM_WORLD));
    if (me == 0) OK(RCCE_send(strcpy(text, "hello"), box, sizeof text, &ready, &sent, sizeof text, 1));
    if (me == 1) OK(RCCE_recv(text, box, sizeof text, &ready, &sent, sizeof text, 0));
    CHECK(me > 1 || strcmp(text, "hello") == 0);
}
#else
static void messages(void) {
    int value = me + 5, sum = 0;
    if (me == 0) OK(RCCE_send((char *)&value, sizeof value, 1));
    if (me == 1) OK(RCCE_recv((char *)&value, sizeof value, 0));
    OK(RCCE_bcast((char *)&value, sizeof value, 1, RCCE_COMM_WORLD));
    OK(RCCE_allreduce((char *)&value, (char *)&sum, 1, RCCE_INT, RCCE_SUM, RCCE_COMM_WORLD));
    CHECK(sum == 5 * ranks);
}
#endif

static void requests(void) {
    RCCE_SEND_REQUEST sending;
    RCCE_RECV_REQUEST receiving;
    iRCCE_WAIT_LIST list;
    int got = -1;
    OK(iRCCE_init());
    iRCCE_isend((char *)&me, sizeof me, next, &sending);
    iRCCE_irecv((char *)&got, sizeof got, iRCCE_ANY_SOURCE, &receiving);
    iRCCE_init_wait_list(&list);
    iRCCE_add_to_wait_list(&list, &sending, &receiving);
    OK(iRCCE_wait_all(&list));
    CHECK(got == previous && receiving.source == previous && receiving.size == sizeof got);
    CHECK(sending.finished && sending.dest == next && sending.privbuf == (char *)&me);
}

int RCCE_APP(int argc, char **argv) {
    OK(RCCE_init(&argc, &argv));
    me = RCCE_ue();
    ranks = RCCE_num_ues();
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    functions();
    constants();
    communicators();
    put_and_get();
    messages();
    OK(iRCCE_barrier(NULL));
    requests();
    OK(RCCE_finalize());
    return 0;
}
