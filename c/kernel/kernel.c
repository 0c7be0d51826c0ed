/* A small SMP kernel in C, for QEMU's RISC-V `virt` board. As xv6 does, it runs in supervisor mode, with its
 * interrupts passed on from machine mode. It runs the checks that the hosted library passes too. */
#include "../tests/checks.h"
#include "machine.h"

#define MPB_SIZE (64 << 10)

/* If it is set, `ring` breaks the rule that no callback calls mpb. */
static mpb_calls *misused;

static uint64_t now(void *context) {
    return TIME * NANOS_PER_TICK;
}

static void ring(void *context, uint32_t rank) {
    if (misused) mpb_calls_poll(misused);
    SOFTWARE_INTERRUPT[rank] = 1;
}

static size_t mask(void *context) {
    size_t before;
    __asm__ volatile("csrrci %0, sstatus, %1" : "=r"(before) : "i"(SSTATUS_SIE) : "memory");
    return before & SSTATUS_SIE;
}

static void restore(void *context, size_t before) {
    __asm__ volatile("csrs sstatus, %0" ::"r"(before) : "memory");
}

static uint32_t is_masked(void *context) {
    return !(READ_CSR(sstatus) & SSTATUS_SIE);
}

/* What each hart has done so far, for `check_masking`. */
static volatile uint32_t halts[HARTS], traps[HARTS];

static void halt(void *context) {
    halts[this_hart()]++;
    __asm__ volatile("wfi");
    restore(context, SSTATUS_SIE);
    mask(context);
}

static void set_alarm(void *context, uint64_t deadline) {
    ALARM[this_hart()] = deadline / NANOS_PER_TICK + 1;
}

static uint32_t core(void *context) {
    return this_hart();
}

static const mpb_port port = {
    .now = now, .ring = ring, .mask = mask, .restore = restore, .is_masked = is_masked,
    .halt = halt, .set_alarm = set_alarm, .core = core,
};
static const mpb_geometry geometry = {.ranks = HARTS, .mpb_size = MPB_SIZE};

static char mpbs[HARTS * MPB_SIZE] __attribute__((aligned(64)));
static MPB_STORAGE(storage[HARTS], MPB_ENDPOINT_SIZE(HARTS));
static mpb_endpoint *endpoints[HARTS];

static void print(const char *text) {
    while (*text) UART = *text++;
}

static void stop(int has_passed) {
    EXIT = (has_passed ? 33 : 35) << 16 | 0x3333;
    for (;;) {}
}

void fail(const char *place, const char *what) {
    mpb_mark(&geometry, mpbs, sizeof mpbs, this_hart(), &port, 1);
    print(place), print(": "), print(what), print("\n");
    stop(0);
}

void report(const char *name) {
    print("ok      "), print(name), print("\n");
}

void handle_trap(void) {
    uint32_t hart = this_hart();
    if (!(READ_CSR(scause) & INTERRUPT)) fail("trap", "an exception");
    traps[hart]++;
    __asm__ volatile("csrc sip, %0; fence" ::"i"(DOORBELL) : "memory");
    uint32_t kicks = mpb_smp_interrupt();
    if (kicks) note_kicks(hart, kicks);
    mpb_answer(endpoints[hart]);
}

/* Each wrong argument is refused before anything is written to the MPBs. */
static void check_attaching(uint32_t hart) {
    const mpb_geometry tiny = {.ranks = HARTS, .mpb_size = 128};
    const mpb_port no_clock = {0};
    char *own = (char *)storage[hart], text[100];
    size_t size = sizeof storage[hart];
    mpb_endpoint *ep;
    EXPECT(mpb_join(0, mpbs, sizeof mpbs, hart, &port, own, size, &ep), MPB_NULL);
    EXPECT(mpb_join(&geometry, 0, sizeof mpbs, hart, &port, own, size, &ep), MPB_NULL);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, hart, &no_clock, own, size, &ep), MPB_NULL);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, hart, &port, 0, size, &ep), MPB_NULL);
    CHECK(ep == 0 && mpb_last_error(ep, text, sizeof text) == MPB_NULL && is_text(text, mpb_status_text(MPB_NULL)));
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, hart, &port, own, size, 0), MPB_NULL);
    EXPECT(mpb_join(&geometry, mpbs + 8, sizeof mpbs, hart, &port, own, size, &ep), MPB_MISALIGNED);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, hart, &port, own + 1, size - 1, &ep), MPB_MISALIGNED);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs - 1, hart, &port, own, size, &ep), MPB_STORAGE_TOO_SMALL);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, hart, &port, own, 1024, &ep), MPB_STORAGE_TOO_SMALL);
    EXPECT(mpb_join(&geometry, mpbs, sizeof mpbs, HARTS, &port, own, size, &ep), MPB_NO_SUCH_RANK);
    EXPECT(mpb_join(&tiny, mpbs, sizeof mpbs, hart, &port, own, size, &ep), MPB_BAD_GEOMETRY);
    OK(mpb_last_error(ep, text, sizeof "an MPB of 128 bytes"));
    CHECK(is_text(text, "an MPB of 128 bytes"));
    EXPECT(mpb_barrier(ep, 0), MPB_BAD_HANDLE);
    EXPECT(mpb_mark(&geometry, mpbs, sizeof mpbs, HARTS, &port, 1), MPB_NO_SUCH_RANK);
}

/* A wait under a lock that masks interrupts ends, and takes none. Any other wait halts. */
static void check_masking(mpb_endpoint *ep, uint32_t hart) {
    mpb_envelope got;
    size_t before = mask(0);
    uint32_t traps_before = traps[hart], halts_before = halts[hart];
    ring(0, hart);
    EXPECT(mpb_recv_within(ep, hart, 0, 0, 0, &got, SECOND / 50), MPB_TIMED_OUT);
    CHECK(traps[hart] == traps_before && is_masked(0));
    restore(0, before);
    /* The host may hold a hart up for all of one wait. */
    for (int waits = 0; halts[hart] == halts_before; waits++) {
        CHECK(waits < 100);
        EXPECT(mpb_recv_within(ep, hart, 0, 0, 0, &got, SECOND / 50), MPB_TIMED_OUT);
    }
}

/* The last hart is marked as a panic would mark it, and the others hear of that. */
static void check_marking(mpb_endpoint *ep, uint32_t hart) {
    mpb_envelope got;
    if (hart == HARTS - 1) {
        OK(mpb_mark(&geometry, mpbs, sizeof mpbs, hart, &port, 1));
    } else {
        EXPECT(mpb_recv(ep, HARTS - 1, 0, 0, 0, &got), MPB_GONE);
        CHECK(got.from == HARTS - 1);
    }
}

static size_t mask_core(void) {
    return mask(0);
}

static void restore_core(size_t before) {
    restore(0, before);
}

static uint64_t nanos(void) {
    return now(0);
}

static void send_ipi(uint32_t hart) {
    SOFTWARE_INTERRUPT[hart] = 1;
}

static void sleep_for_good(void) {
    __asm__ volatile("wfi");
}

static const mpb_kernel kernel = {
    .core = this_hart, .mask = mask_core, .restore = restore_core, .send_ipi = send_ipi,
    .now = nanos, .halt = sleep_for_good,
};
static MPB_STORAGE(smp, MPB_SMP_SIZE(HARTS));

static void start_smp(void) {
    const mpb_kernel no_mask = {.core = this_hart, .send_ipi = send_ipi};
    EXPECT(mpb_smp_online(), MPB_BAD_HANDLE);
    EXPECT(mpb_smp_init(&no_mask, HARTS, smp, sizeof smp), MPB_NULL);
    EXPECT(mpb_smp_init(&kernel, 256, smp, sizeof smp), MPB_INVALID);
    EXPECT(mpb_smp_init(&kernel, HARTS, smp, sizeof smp / 2), MPB_STORAGE_TOO_SMALL);
    OK(mpb_smp_init(&kernel, HARTS, smp, sizeof smp));
    EXPECT(mpb_smp_init(&kernel, HARTS, smp, sizeof smp), MPB_BUSY);
}

static void count_run(void *runs) {
    __atomic_fetch_add((uint32_t *)runs, 1, __ATOMIC_RELAXED);
}

static void check_masked_call(void) {
    uint32_t runs = 0;
    size_t before = mask(0);
    EXPECT(mpb_smp_call(MPB_ALL, count_run, &runs), MPB_MASKED);
    OK(mpb_smp_call_anywhere(MPB_ALL, count_run, &runs));
    restore(0, before);
    CHECK(runs == HARTS);
}

static void never_runs(void *context, uint32_t caller, const void *argument, void *result) {
    fail("a call", "it ran from the wrong core");
}

/* As a thread that has migrated would. */
static void use_elsewhere(void *calls) {
    EXPECT(mpb_call(calls, 0, 0, 0, 0, 0, 0, 0, SECOND), MPB_WRONG_CORE);
    EXPECT(mpb_calls_poll(calls), MPB_WRONG_CORE);
}

static void on_panic(const char *text) {
    char start[sizeof "mpb: a handler ran while masked"] = {0};
    for (size_t at = 0; at < sizeof start - 1; at++) start[at] = text[at];
    if (!is_text(start, "mpb: a handler ran while masked") || !misused) fail("a panic", text);
    report("a panic's text");
    stop(1);
}

/* Only hart 0 is left, and the run ends in `on_panic`. */
static void check_last_things(mpb_endpoint *ep) {
    static const mpb_function functions[] = {never_runs};
    static MPB_STORAGE(lane, MPB_LANE_SIZE(HARTS));
    mpb_calls *calls;
    OK(mpb_take_calls(ep, 2, functions, 1, 0, lane, sizeof lane, &calls));
    OK(mpb_smp_call(MPB_OTHERS, use_elsewhere, calls));
    report("a handle on the wrong core");
    OK(mpb_smp_stop_others(60 * SECOND, 0));
    EXPECT(mpb_smp_call(1, count_run, 0), MPB_INCOMPLETE);
    report("stopping the others");
    misused = calls;
    mpb_calls_enable(calls, 1);
    fail("a panic", "it did not come");
}

void kernel_main(void) {
    uint32_t hart = this_hart();
    mpb_on_panic(on_panic);
    restore(0, SSTATUS_SIE);
    check_attaching(hart);
    if (hart == 0) start_smp();

    OK(mpb_attach(&geometry, mpbs, sizeof mpbs, hart, &port, 60 * SECOND,
                  storage[hart], sizeof storage[hart], &endpoints[hart]));
    OK(mpb_smp_online());
    check_all(endpoints[hart]);
    check_masking(endpoints[hart], hart);
    if (hart == 0) report("a masked wait");
    check_smp(this_hart, HARTS);
    check_masked_call();
    /* Nothing may reach the lowest bytes. */
    for (int word = 0; word < 8; word++) CHECK(stacks[hart][word] == 0);
    OK(mpb_barrier(endpoints[hart], MPB_FOREVER));
    check_marking(endpoints[hart], hart);
    if (hart == 0) {
        report("marking, and a stack of 4 KiB");
        check_last_things(endpoints[hart]);
    }
    for (;;) __asm__ volatile("wfi");
}
