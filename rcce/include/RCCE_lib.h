/* The parts of RCCE's inside that programs have come to use. RCCE_init sets the variables. */
#ifndef RCCE_LIB_H
#define RCCE_LIB_H

#include <string.h>

#include "RCCE.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifndef PAD32byte
#define PAD32byte(n) ((n) % 32 == 0 ? (n) : (n) + 32 - (n) % 32)
#endif

extern int RCCE_IAM;
extern int RCCE_NP;
extern int RC_COREID[RCCE_MAXNP]; /* by rank */
extern int RC_MY_COREID;
extern double RC_REFCLOCKGHZ;

/* Each rank's buffer. The library's own messages never pass through these. */
extern t_vcharp RCCE_comm_buffer[RCCE_MAXNP];
extern int RCCE_BUFF_SIZE;

/* A block and flags that are free for a program's own transfers. RCCE_sent_flag[rank] also reads
 * as set while a message from that rank waits. */
extern t_vcharp RCCE_buff_ptr;
extern size_t RCCE_chunk;
extern RCCE_FLAG RCCE_sent_flag[RCCE_MAXNP];
extern RCCE_FLAG RCCE_ready_flag[RCCE_MAXNP];

int RCCE_probe(RCCE_FLAG); /* returns whether this rank's flag is set */
int RCCE_qsort(char *, size_t, size_t, int (*)(const void *, const void *));
void RC_cache_invalidate(void);
int id_compare(const void *, const void *); /* orders two ints */
void print_dividers(void);                  /* of each tile's clock */

#ifdef __cplusplus
}
#endif

#endif
