/* The checks of the `mpb_smp_` functions. */
#include "checks.h"

#define MAX_CORES 4
#define RESCHEDULE 3

/* What a call's caller keeps on its stack. */
typedef struct {
    uint32_t (*core)(void);
    uint32_t runs[MAX_CORES], own_parts, parked;
} tally;

static uint32_t kicks_seen[MAX_CORES], arrivals;

static uint32_t load(uint32_t *word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void increment(uint32_t *word) {
    __atomic_fetch_add(word, 1, __ATOMIC_ACQ_REL);
}

/* The `count`th barrier. */
static void meet(uint32_t cores, uint32_t count) {
    increment(&arrivals);
    while (load(&arrivals) < cores * count) {}
}

void note_kicks(uint32_t core, uint32_t kicks) {
    __atomic_fetch_or(&kicks_seen[core], kicks, __ATOMIC_RELEASE);
}

static void run(void *argument) {
    tally *t = argument;
    t->runs[t->core()]++;
    EXPECT(mpb_smp_call_anywhere(0, run, t), MPB_WAITS_FOR_ITSELF);
}

static void own_part(void *argument) {
    ((tally *)argument)->own_parts++;
}

static void park(void *argument, const mpb_parked *parked) {
    increment(&((tally *)argument)->parked);
    mpb_smp_wait_parked(parked);
}

static void count_parked(void *argument) {
    tally *t = argument;
    t->own_parts = load(&t->parked);
}

/* All cores make these at once, so the calls cross. */
static void calls(uint32_t (*core)(void), uint32_t cores) {
    uint32_t me = core(), next = (me + 1) % cores;
    tally t = {.core = core};
    mpb_rank_set set = {{1u << next}};
    mpb_smp_options options = {.timeout_ns = 60 * SECOND, .set = &set, .own_part = own_part, .park = park};
    OK(mpb_smp_call(MPB_ALL, run, &t));
    OK(mpb_smp_call_anywhere(MPB_OTHERS, run, &t));
    OK(mpb_smp_call_with(MPB_SET, run, &t, &options));
    for (uint32_t at = 0; at < cores; at++) CHECK(t.runs[at] == 1u + (at != me) + (at == next));
    CHECK(t.own_parts == 1);
    t.own_parts = 0;
    OK(mpb_smp_stop_the_world(count_parked, &t, &options));
    CHECK(t.own_parts == cores - 1);
    OK(mpb_smp_kick(next, RESCHEDULE));
    while (load(&kicks_seen[me]) != 1 << RESCHEDULE) {}

    EXPECT(mpb_smp_call(cores, run, &t), MPB_NO_SUCH_RANK);
    EXPECT(mpb_smp_call(0, 0, &t), MPB_NULL);
    EXPECT(mpb_smp_call(MPB_SET, run, &t), MPB_NULL);
    EXPECT(mpb_smp_kick(0, 8), MPB_INVALID);
}

/* Core 1 is offline. */
static void absence(uint32_t (*core)(void), uint32_t cores) {
    tally t = {.core = core};
    mpb_missing missing;
    mpb_rank_set online;
    mpb_smp_options options = {.missing = &missing};
    OK(mpb_smp_online_cores(&online));
    CHECK(online.words[0] == (1u << cores) - 1 - 2);
    OK(mpb_smp_call(MPB_ALL, run, &t));
    EXPECT(mpb_smp_call_with(1, run, &t, &options), MPB_INCOMPLETE);
    CHECK(t.runs[0] == 1 && t.runs[1] == 0 && missing.ended.words[0] == 2 && missing.late.words[0] == 0);
}

void check_smp(uint32_t (*core)(void), uint32_t cores) {
    meet(cores, 1);
    calls(core, cores);
    meet(cores, 2);
    if (core() == 1) OK(mpb_smp_offline());
    meet(cores, 3);
    if (core() == 0) absence(core, cores);
    meet(cores, 4);
    OK(mpb_smp_online());
    meet(cores, 5);
    if (core() == 0) report("smp");
}
