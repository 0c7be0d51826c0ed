/* Rank 0 loops on each kind of call that a program can poll with. With the argument "crowded", each
 * loop must soon yield, and with "roomy" one that only accesses memory never. With "simulated", it
 * must let rank 1 run. */
#define _DEFAULT_SOURCE
#define GORY
#include <sched.h>

#include "check.h"
#include "iRCCE.h"

enum { MOST_POLLS = 64, TRIES = 100, PATIENCE = 100000000 };

static long yields;
static const char *mode;
/* The number of the loop that rank 0 is in, and of the one that rank 1 has seen it in. */
static volatile int *asked, *answered;

/* This takes the place of the C library's. */
int sched_yield(void) {
    yields++;
    return 0;
}

/* A rank that the system has held up skips some yields, so the shortest run of polls counts. */
#define POLL(poll)                                                                     \
    do {                                                                               \
        long polls = 0, shortest = PATIENCE, before = yields;                          \
        int tries;                                                                     \
        if (strcmp(mode, "simulated") == 0) {                                          \
            for (++*asked; *answered != *asked && polls < 10000; polls++) poll;        \
            CHECK(*answered == *asked);                                                \
        } else if (strcmp(mode, "roomy") == 0) {                                       \
            for (; polls < 10 * MOST_POLLS; polls++) poll;                             \
            CHECK(yields == before || !only_accesses);                                 \
        } else {                                                                       \
            for (tries = 0; tries < TRIES; tries++, before = yields) {                 \
                for (polls = 0; yields == before && polls < PATIENCE; polls++) poll;   \
                CHECK(polls < PATIENCE);                                               \
                if (tries > 0 && polls < shortest) shortest = polls;                   \
            }                                                                          \
            CHECK(shortest <= MOST_POLLS);                                             \
        }                                                                              \
    } while (0)

int RCCE_APP(int argc, char **argv) {
    char line[32] = {0};
    t_vcharp slot;
    RCCE_FLAG flag;
    RCCE_FLAG_STATUS status;
    iRCCE_AIR *counter;
    iRCCE_RECV_REQUEST recv;
    int value, only_accesses = 1;

    iRCCE_memcpy_get(line, "early", 6);
    start(&argc, &argv);
    mode = argv[1];
    asked = (volatile int *)RCCE_shmalloc(32);
    answered = asked + 1;
    if (me == 1) {
        while (strcmp(mode, "simulated") == 0 && *asked >= 0) {
            *answered = *asked;
            RCCE_shflush();
        }
        return iRCCE_ssend(line, 1, 0) || meet();
    }
    slot = RCCE_malloc(32);
    OK(RCCE_flag_alloc(&flag));
    OK(iRCCE_atomic_alloc(&counter));

    POLL(RCCE_get((t_vcharp)line, slot, 32, 0));
    POLL(RCCE_get_char((t_vcharp)line, slot, 0));
    POLL(RCCE_put(slot, (t_vcharp)line, 32, 0));
    POLL(iRCCE_memcpy_get(line, (void *)slot, 32));
    POLL(RCCE_shflush());
    POLL(RCCE_DCMflush());
    POLL(RC_cache_invalidate());
    POLL(iRCCE_atomic_read(counter, &value));
    POLL(iRCCE_atomic_inc(counter, &value));
    POLL((RCCE_acquire_lock(0), RCCE_release_lock(0)));
    only_accesses = 0;
    POLL(RCCE_flag_read(flag, &status, 0));
    /* In each of these, one call succeeds every time. */
    POLL((RCCE_flag_write(&flag, RCCE_FLAG_SET, 0), RCCE_flag_read(flag, &status, 0)));
    iRCCE_irecv(line, 1, 0, &recv);
    POLL((iRCCE_isend_push(), iRCCE_irecv_test(&recv, &value)));
    OK(iRCCE_irecv_cancel(&recv, &value));
    *asked = -1;
    if (ranks == 1) return 0;
    OK(iRCCE_probe(1, NULL));
    if (strcmp(mode, "crowded") == 0) POLL(iRCCE_iprobe(1, NULL, &value));
    return iRCCE_srecv(line, 1, 1) || meet();
}
