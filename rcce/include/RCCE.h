/* RCCE 1.1 on mpb, with RWTH's additions. Define GORY for the low-level interface.
 *
 * Prototypes leave their parameters unnamed, since programs define macros such as `size` and `root`.
 * A call returns RCCE_SUCCESS or an error code unless its comment says otherwise.
 */
#ifndef RCCE_H
#define RCCE_H

#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

#define _RCCE "1.1.0.x"
#define RCCE_VERSION "1.1.0.x"

/* A rank is a process, with or without OpenMP. */
#define RCCE_APP main

#ifndef STDERR
#define STDERR stdout
#endif

#define LOG2_LINE_SIZE 5
#define RCCE_LINE_SIZE 32
#define RCCE_MAXNP 48
#define RCCE_MAX_BOARDS 1
#define RCCE_MAXNP_PER_BOARD 48
#define RCCE_BUFF_SIZE_MAX 8192
#ifdef SHMADD
#define RCCE_SHM_SIZE_MAX (1 << 29)
#else
#define RCCE_SHM_SIZE_MAX (1 << 26)
#endif

#define RCCE_SUCCESS 0
#define RCCE_PENDING (-1)  /* first in its queue, or a barrier that not all have come to */
#define RCCE_RESERVED (-2) /* behind another request */
#define RCCE_REJECTED (-3) /* never returned */
#define RCCE_ERROR_BASE 1234321
#define RCCE_ERROR_TARGET (RCCE_ERROR_BASE + 1)
#define RCCE_ERROR_SOURCE (RCCE_ERROR_BASE + 2)
#define RCCE_ERROR_ID (RCCE_ERROR_BASE + 3)
#define RCCE_ERROR_MESSAGE_LENGTH (RCCE_ERROR_BASE + 4)
#define RCCE_ERROR_FLAG_UNDEFINED (RCCE_ERROR_BASE + 5)
#define RCCE_ERROR_NUM_UES (RCCE_ERROR_BASE + 6)
#define RCCE_ERROR_DATA_OVERLAP (RCCE_ERROR_BASE + 7)
#define RCCE_ERROR_ALIGNMENT (RCCE_ERROR_BASE + 8)
#define RCCE_ERROR_DEBUG_FLAG (RCCE_ERROR_BASE + 9)
#define RCCE_ERROR_FLAG_NOT_IN_COMM_BUFFER (RCCE_ERROR_BASE + 10)
#define RCCE_ERROR_FLAG_STATUS_UNDEFINED (RCCE_ERROR_BASE + 11)
#define RCCE_ERROR_FLAG_NOT_ALLOCATED (RCCE_ERROR_BASE + 12)
#define RCCE_ERROR_VAL_UNDEFINED (RCCE_ERROR_BASE + 13)
#define RCCE_ERROR_INVALID_ERROR_CODE (RCCE_ERROR_BASE + 14)
#define RCCE_ERROR_RPC_NOT_ALLOCATED (RCCE_ERROR_BASE + 15)
#define RCCE_ERROR_RPC_INTERNAL (RCCE_ERROR_BASE + 16)
#define RCCE_ERROR_MULTIPLE_RPC_REQUESTS (RCCE_ERROR_BASE + 17)
#define RCCE_ERROR_FDIVIDER (RCCE_ERROR_BASE + 18)
#define RCCE_ERROR_FREQUENCY_EXCEEDED (RCCE_ERROR_BASE + 19)
#define RCCE_ERROR_NO_ACTIVE_RPC_REQUEST (RCCE_ERROR_BASE + 20)
#define RCCE_ERROR_STALE_RPC_REQUEST (RCCE_ERROR_BASE + 21)
#define RCCE_ERROR_COMM_UNDEFINED (RCCE_ERROR_BASE + 22)
#define RCCE_ERROR_ILLEGAL_OP (RCCE_ERROR_BASE + 23)
#define RCCE_ERROR_ILLEGAL_TYPE (RCCE_ERROR_BASE + 24)
#define RCCE_ERROR_MALLOC (RCCE_ERROR_BASE + 25)
#define RCCE_ERROR_COMM_INITIALIZED (RCCE_ERROR_BASE + 26)
#define RCCE_ERROR_CORE_NOT_IN_HOSTFILE (RCCE_ERROR_BASE + 27)
#define RCCE_ERROR_NO_MULTICAST_SUPPORT (RCCE_ERROR_BASE + 28)
#define RCCE_MAX_ERROR_STRING 45

#define RCCE_DEBUG_ALL 111111
#define RCCE_DEBUG_SYNCH 111444
#define RCCE_DEBUG_COMM 111555
#define RCCE_DEBUG_RPC 111666
#define RCCE_DEBUG_DEBUG 111888

#define RCCE_FLAG_SET 1
#define RCCE_FLAG_UNSET 0

#define RCCE_NUM_OPS 4
#define RCCE_OP_BASE 23232323
#define RCCE_SUM (RCCE_OP_BASE + 0)
#define RCCE_MIN (RCCE_OP_BASE + 1)
#define RCCE_MAX (RCCE_OP_BASE + 2)
#define RCCE_PROD (RCCE_OP_BASE + 3)

#define RCCE_TYPE_BASE 63636363
#define RCCE_INT (RCCE_TYPE_BASE + 0)
#define RCCE_LONG (RCCE_TYPE_BASE + 1)
#define RCCE_FLOAT (RCCE_TYPE_BASE + 2)
#define RCCE_DOUBLE (RCCE_TYPE_BASE + 3)

#define RCCE_COMM_INITIALIZED 45328976
#define RCCE_COMM_NOT_INITIALIZED (-45328976)
#define RCCE_POWER_DEFAULT (-99999)

typedef volatile unsigned char *t_vcharp;
typedef volatile int *t_vintp;
typedef int RCCE_FLAG_STATUS;

/* `location` alone names the flag. The addresses are null: use the calls to reach it. */
typedef struct {
    int location;
    t_vcharp flag_addr;
    t_vcharp line_address;
} RCCE_FLAG;

typedef struct {
    int size;
    int my_rank;
    int initialized;
    int member[RCCE_MAXNP];
    RCCE_FLAG gather;
    RCCE_FLAG release;
} RCCE_COMM;

/* A change of voltage. */
typedef struct {
    int release;
    int old_voltage_level;
    int new_voltage_level;
    int old_frequency_divider;
    int new_frequency_divider;
} RCCE_REQUEST;

/* A member's neighbours, by their places in the communicator. The root's parent is -1. */
typedef struct tree_s {
    int parent;
    int num_children;
    int child[RCCE_MAXNP];
} tree_t;

/* A request and its buffer must stay in place until a call reports it finished or cancelled.
 * The fields are for reading. Wildcards in them are replaced once it has finished. */
#define RCCE_REQUEST_FIELDS(tag, peer)                                        \
    char *privbuf;                                                            \
    size_t size;                                                              \
    int peer;                                                                 \
    int finished;                                                             \
    int rcce_status;                                                          \
    size_t rcce_serial;                                                       \
    t_vcharp combuf;    /* null: no program can reach mpb's chunks */         \
    size_t chunk;       /* the bytes in one of those */                       \
    RCCE_FLAG *ready;   /* the peer's in RCCE_ready_flag */                   \
    RCCE_FLAG *sent;    /* the peer's in RCCE_sent_flag */                    \
    size_t wsize;       /* the bytes known to have moved: none, then all */   \
    size_t remainder;   /* those beyond the whole chunks */                   \
    size_t nbytes;      /* those in the first chunk */                        \
    char *bufptr;       /* privbuf + wsize */                                 \
    int label;          /* 0 */                                               \
    struct tag *next;   /* the next pending one with the same peer */         \
    size_t subchunk1;   /* chunk: whole ones are pipelined */                 \
    size_t subchunk2;                                                         \
    int sync;           /* 1: every request is pipelined, and a rendezvous */ \
    int flag_set_value; /* RCCE_FLAG_SET */                                   \
    int started         /* 1 once its message is known to have moved */

typedef struct _RCCE_SEND_REQUEST {
    RCCE_REQUEST_FIELDS(_RCCE_SEND_REQUEST, dest);
} RCCE_SEND_REQUEST;

typedef struct _RCCE_RECV_REQUEST {
    RCCE_REQUEST_FIELDS(_RCCE_RECV_REQUEST, source);
} RCCE_RECV_REQUEST;

extern RCCE_COMM RCCE_COMM_WORLD;
extern RCCE_COMM RCCE_P_COMM; /* this rank's voltage domain */

int RCCE_init(int *, char ***); /* &argc, &argv */
int RCCE_finalize(void);
int RCCE_ue(void);       /* returns this rank */
int RCCE_num_ues(void);  /* returns the number of ranks */
double RCCE_wtime(void); /* returns seconds */

/* These return what they ask for. There is one board. */
int RCCE_dev(void);
int RCCE_dev_ue(void);
int RCCE_num_dev(void);
int RCCE_num_ues_dev(int); /* board */
int RCCE_ue_to_dev(int);   /* rank */

/* All are the same barrier. */
int RCCE_barrier(RCCE_COMM *);
int RCCE_tournament_barrier(RCCE_COMM *);
int RCCE_tournament_fixed_barrier(RCCE_COMM *);
int RCCE_dissemination_barrier(RCCE_COMM *);
int RCCE_TNS_barrier(RCCE_COMM *);
int RCCE_AIR_barrier(RCCE_COMM *);
int RCCE_AIR_barrier2(RCCE_COMM *);
int RCCE_tree_barrier(RCCE_COMM *, tree_t *);
int RCCE_tree_init(RCCE_COMM *, tree_t *, int); /* the most children of a member */

/* RCCE_PENDING until all have come. No other collective may be called meanwhile. */
int RCCE_nb_barrier(RCCE_COMM *);
int RCCE_nb_TNS_barrier(RCCE_COMM *);
int RCCE_nb_AIR_barrier(RCCE_COMM *);

void RCCE_fence(void);
int RCCE_comm_split(int (*)(int, void *), void *, RCCE_COMM *); /* color(rank, aux), aux, result */
int RCCE_comm_size(RCCE_COMM, int *);
int RCCE_comm_rank(RCCE_COMM, int *);
int RCCE_comm_free(RCCE_COMM *);

t_vcharp RCCE_shmalloc(size_t); /* returns the block, or NULL */
t_vcharp RCCE_shrealloc(t_vcharp, size_t); /* as realloc, by every rank; to grow, it waits for all */
void RCCE_shfree(t_vcharp);
void RCCE_shflush(void);
int RCCE_DCMflush(void);
int RCCE_acquire_lock(int); /* rank */
int RCCE_release_lock(int); /* rank */

int RCCE_error_string(int, char *, int *); /* code, text, &length */
int RCCE_debug_set(int);
int RCCE_debug_unset(int);

int RCCE_power_domain(void);        /* returns the domain */
int RCCE_power_domain_master(void); /* returns its lowest rank */
int RCCE_power_domain_size(void);   /* returns the number of its ranks */
int RCCE_iset_power(int, RCCE_REQUEST *, int *, int *); /* divider, request, &divider, &level */
int RCCE_wait_power(RCCE_REQUEST *);
int RCCE_set_frequency_divider(int, int *); /* divider, &divider */

t_vcharp RCCE_malloc(size_t);                   /* returns the block, or NULL */
t_vcharp RCCE_malloc_request(size_t, size_t *); /* bytes wanted, &bytes got; returns the block */
t_vcharp RCCE_palloc(size_t, int);              /* as RCCE_malloc, at its address in that rank's buffer */
void RCCE_free(t_vcharp);
int RCCE_put(t_vcharp, t_vcharp, int, int); /* target, source, bytes, rank */
int RCCE_get(t_vcharp, t_vcharp, int, int);
int RCCE_put_char(t_vcharp, t_vcharp, int); /* target, source, rank */
int RCCE_get_char(t_vcharp, t_vcharp, int);
int RCCE_put_flag(t_vcharp, t_vcharp, int, int); /* as RCCE_put, for any length and alignment */
int RCCE_get_flag(t_vcharp, t_vcharp, int, int);
void *RCCE_memcpy(void *, const void *, size_t); /* as memcpy */
void *RCCE_memcpy_put(void *, const void *, size_t);
void *RCCE_memcpy_get(void *, const void *, size_t);
int RCCE_flag_alloc(RCCE_FLAG *);
int RCCE_flag_free(RCCE_FLAG *);
int RCCE_flag_write(RCCE_FLAG *, RCCE_FLAG_STATUS, int); /* flag, value, rank */
int RCCE_flag_read(RCCE_FLAG, RCCE_FLAG_STATUS *, int);  /* flag, &value, rank */
int RCCE_wait_until(RCCE_FLAG, RCCE_FLAG_STATUS);
int RCCE_test_flag(RCCE_FLAG, RCCE_FLAG_STATUS, int *); /* flag, value, &has it */

/* The last two parameters are a tag and its length, of which up to 28 bytes are used. */
int RCCE_flag_alloc_tagged(RCCE_FLAG *);
int RCCE_flag_free_tagged(RCCE_FLAG *);
int RCCE_flag_write_tagged(RCCE_FLAG *, RCCE_FLAG_STATUS, int, void *, int); /* value, rank */
int RCCE_flag_read_tagged(RCCE_FLAG, RCCE_FLAG_STATUS *, int, void *, int);  /* &value, rank */
int RCCE_wait_tagged(RCCE_FLAG, RCCE_FLAG_STATUS, void *, int);              /* value */
int RCCE_test_tagged(RCCE_FLAG, RCCE_FLAG_STATUS, int *, void *, int);       /* value, &has it */
int RCCE_get_max_tagged_len(void);

#ifdef GORY

#define RCCE_send RCCE_gory_send
#define RCCE_recv RCCE_gory_recv
#define RCCE_recv_test RCCE_gory_recv_test

/* buffer, MPB block, its size, ready, sent, bytes, rank[, &received] */
int RCCE_send(char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int);
int RCCE_recv(char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int);
int RCCE_recv_test(char *, t_vcharp, size_t, RCCE_FLAG *, RCCE_FLAG *, size_t, int, int *);

#else

/* buffer, bytes, rank[, &received] */
int RCCE_send(char *, size_t, int);
int RCCE_recv(char *, size_t, int);
int RCCE_recv_test(char *, size_t, int, int *);
int RCCE_send_pipe(char *, size_t, int);
int RCCE_recv_pipe(char *, size_t, int);
int RCCE_send_mcast(char *, size_t); /* to all other ranks */
int RCCE_recv_mcast(char *, size_t, int);
int RCCE_recv_cancel(size_t, int); /* takes a message, and discards it */

/* buffer, bytes, rank, tag, its length */
int RCCE_send_tagged(char *, size_t, int, void *, int);
int RCCE_recv_tagged(char *, size_t, int, void *, int);

/* rank, &found, &message[, tag, its length]. The message stays. What is given is a copy that lasts
 * until the next probe, or NULL for one that is longer than a chunk. */
int RCCE_recv_probe(int, int *, t_vcharp *);
int RCCE_recv_probe_tagged(int, int *, t_vcharp *, void *, int);

/* As in iRCCE.h, whose own take these names if it is included, but a push names the peer. */
int RCCE_isend(char *, size_t, int, RCCE_SEND_REQUEST *);
int RCCE_irecv(char *, size_t, int, RCCE_RECV_REQUEST *);
int RCCE_isend_test(RCCE_SEND_REQUEST *, int *);
int RCCE_irecv_test(RCCE_RECV_REQUEST *, int *);
int RCCE_isend_wait(RCCE_SEND_REQUEST *);
int RCCE_irecv_wait(RCCE_RECV_REQUEST *);
int RCCE_isend_push(int);
int RCCE_irecv_push(int);

int RCCE_bcast(char *, size_t, int, RCCE_COMM);                 /* buffer, bytes, root */
int RCCE_reduce(char *, char *, int, int, int, int, RCCE_COMM); /* in, out, count, type, op, root */
int RCCE_allreduce(char *, char *, int, int, int, RCCE_COMM);   /* in, out, count, type, op */

#endif

#ifdef __cplusplus
}
#endif

#endif
