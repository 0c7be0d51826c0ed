/* iRCCE 2.0 on mpb: RCCE's non-blocking extension. */
#ifndef IRCCE_H
#define IRCCE_H

#include <sys/types.h>

#include "RCCE.h"

#ifdef __cplusplus
extern "C" {
#endif

#define iRCCE_VERSION "2.0"

#define iRCCE_SUCCESS RCCE_SUCCESS
#define iRCCE_ERROR (-1)
#define iRCCE_PENDING (-2)      /* first in its queue */
#define iRCCE_RESERVED (-3)     /* behind another request, or a wildcard */
#define iRCCE_NOT_ENQUEUED (-4) /* cancelled, or too late to cancel */

#define iRCCE_MAX_TAGGED_LEN 28

/* Programs test for this before they use iRCCE_ANY_LENGTH. */
#define _iRCCE_ANY_LENGTH_
extern const int iRCCE_ANY_SOURCE;
extern const int iRCCE_ANY_LENGTH;

typedef struct _iRCCE_SEND_REQUEST {
    RCCE_REQUEST_FIELDS(_iRCCE_SEND_REQUEST, dest);
} iRCCE_SEND_REQUEST;

typedef struct _iRCCE_RECV_REQUEST {
    RCCE_REQUEST_FIELDS(_iRCCE_RECV_REQUEST, source);
} iRCCE_RECV_REQUEST;

#define iRCCE_WAIT_LIST_RECV_TYPE 0
#define iRCCE_WAIT_LIST_SEND_TYPE 1

typedef struct _iRCCE_WAIT_LISTELEM {
    int type;
    struct _iRCCE_WAIT_LISTELEM *next;
    void *req;
} iRCCE_WAIT_LISTELEM;

typedef struct _iRCCE_WAIT_LIST {
    iRCCE_WAIT_LISTELEM *first;
    iRCCE_WAIT_LISTELEM *last;
} iRCCE_WAIT_LIST;

/* An atomic counter. */
typedef volatile struct _iRCCE_AIR {
    int rcce_value;
} iRCCE_AIR;

int iRCCE_init(void);
int iRCCE_barrier(RCCE_COMM *); /* NULL is the world */

/* buffer, bytes, rank, request. With a NULL request they block. */
int iRCCE_isend(char *, ssize_t, int, iRCCE_SEND_REQUEST *);
int iRCCE_issend(char *, ssize_t, int, iRCCE_SEND_REQUEST *);
int iRCCE_irecv(char *, ssize_t, int, iRCCE_RECV_REQUEST *);
int iRCCE_isrecv(char *, ssize_t, int, iRCCE_RECV_REQUEST *);

/* request[, &done]. A NULL request stands for all in that direction, and &done may be NULL. */
int iRCCE_isend_test(iRCCE_SEND_REQUEST *, int *);
int iRCCE_irecv_test(iRCCE_RECV_REQUEST *, int *);
int iRCCE_isend_wait(iRCCE_SEND_REQUEST *);
int iRCCE_irecv_wait(iRCCE_RECV_REQUEST *);
int iRCCE_isend_push(void);
int iRCCE_irecv_push(void);

/* request, &cancelled */
int iRCCE_isend_cancel(iRCCE_SEND_REQUEST *, int *);
int iRCCE_irecv_cancel(iRCCE_RECV_REQUEST *, int *);

/* buffer, bytes, rank[, &received] */
int iRCCE_ssend(char *, ssize_t, int);
int iRCCE_srecv(char *, ssize_t, int);
int iRCCE_srecv_test(char *, ssize_t, int, int *);

/* source, &rank[, &found] */
int iRCCE_probe(int, int *);
int iRCCE_iprobe(int, int *, int *);

/* These return a request's field or, given NULL, that of the latest message received. */
int iRCCE_get_dest(iRCCE_SEND_REQUEST *);
int iRCCE_get_source(iRCCE_RECV_REQUEST *);
size_t iRCCE_get_size(iRCCE_SEND_REQUEST *, iRCCE_RECV_REQUEST *);
size_t iRCCE_get_length(void);

void iRCCE_init_wait_list(iRCCE_WAIT_LIST *);
void iRCCE_add_to_wait_list(iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST *, iRCCE_RECV_REQUEST *);
void iRCCE_add_send_to_wait_list(iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST *);
void iRCCE_add_recv_to_wait_list(iRCCE_WAIT_LIST *, iRCCE_RECV_REQUEST *);
int iRCCE_test_all(iRCCE_WAIT_LIST *, int *);
int iRCCE_wait_all(iRCCE_WAIT_LIST *);
int iRCCE_test_any(iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST **, iRCCE_RECV_REQUEST **);
int iRCCE_wait_any(iRCCE_WAIT_LIST *, iRCCE_SEND_REQUEST **, iRCCE_RECV_REQUEST **);

/* buffer, bytes[, root] */
int iRCCE_msend(char *, ssize_t);
int iRCCE_mrecv(char *, ssize_t, int);
int iRCCE_mcast(char *, size_t, int);
int iRCCE_bcast(char *, size_t, int, RCCE_COMM);

/* As RCCE's, for any length, alignment and flag value. */
t_vcharp iRCCE_malloc(size_t);
int iRCCE_put(t_vcharp, t_vcharp, int, int);
int iRCCE_get(t_vcharp, t_vcharp, int, int);
void *iRCCE_memcpy(void *, const void *, size_t); /* as memcpy */
void *iRCCE_memcpy_put(void *, const void *, size_t);
void *iRCCE_memcpy_get(void *, const void *, size_t);
int iRCCE_flag_alloc(RCCE_FLAG *);
int iRCCE_flag_write(RCCE_FLAG *, RCCE_FLAG_STATUS, int);
int iRCCE_flag_read(RCCE_FLAG, RCCE_FLAG_STATUS *, int);
int iRCCE_wait_until(RCCE_FLAG, RCCE_FLAG_STATUS);

/* The last two parameters are the tag and its length. */
int iRCCE_flag_alloc_tagged(RCCE_FLAG *);
int iRCCE_flag_free_tagged(RCCE_FLAG *);
int iRCCE_flag_write_tagged(RCCE_FLAG *, RCCE_FLAG_STATUS, int, void *, int); /* value, rank */
int iRCCE_flag_read_tagged(RCCE_FLAG, RCCE_FLAG_STATUS *, int, void *, int);  /* &value, rank */
int iRCCE_wait_tagged(RCCE_FLAG, RCCE_FLAG_STATUS, void *, int);              /* value */
int iRCCE_test_tagged(RCCE_FLAG, RCCE_FLAG_STATUS, int *, void *, int);       /* value, &has it */
int iRCCE_get_max_tagged_len(void);

int iRCCE_atomic_alloc(iRCCE_AIR **);
int iRCCE_atomic_inc(iRCCE_AIR *, int *); /* &old value, or NULL */
int iRCCE_atomic_read(iRCCE_AIR *, int *);
int iRCCE_atomic_write(iRCCE_AIR *, int);

#define iRCCE_send iRCCE_ssend
#define iRCCE_recv iRCCE_srecv
#define iRCCE_recv_test iRCCE_srecv_test

#define iRCCE_issend_test iRCCE_isend_test
#define iRCCE_issend_wait iRCCE_isend_wait
#define iRCCE_issend_push iRCCE_isend_push
#define iRCCE_isrecv_test iRCCE_irecv_test
#define iRCCE_isrecv_wait iRCCE_irecv_wait
#define iRCCE_isrecv_push iRCCE_irecv_push

#define RCCE_isend iRCCE_isend
#define RCCE_isend_test iRCCE_isend_test
#define RCCE_isend_wait iRCCE_isend_wait
#define RCCE_isend_push iRCCE_isend_push
#define RCCE_irecv iRCCE_irecv
#define RCCE_irecv_test iRCCE_irecv_test
#define RCCE_irecv_wait iRCCE_irecv_wait
#define RCCE_irecv_push iRCCE_irecv_push
#define RCCE_SEND_REQUEST iRCCE_SEND_REQUEST
#define RCCE_RECV_REQUEST iRCCE_RECV_REQUEST

#ifdef __cplusplus
}
#endif

#endif
