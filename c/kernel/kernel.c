/* A small SMP kernel in C, for QEMU's RISC-V `virt` board. As xv6 does, it starts on every hart in
 * machine mode. It gives mpb a port, and then runs the checks that the hosted library passes too. */
#include "../tests/checks.h"

#define HARTS 4
#define MPB_SIZE (64 << 10)
#define NANOS_PER_TICK 100

#define UART (*(volatile char *)0x10000000)
#define EXIT (*(volatile uint32_t *)0x100000)
#define SOFTWARE_INTERRUPT ((volatile uint32_t *)0x2000000)
#define ALARM ((volatile uint64_t *)0x2004000)
#define TIME (*(volatile uint64_t *)0x200bff8)

#define MSTATUS_MIE 8
#define MIE_SOFTWARE_AND_TIMER 0x88
#define CAUSE_SOFTWARE 0x8000000000000003
#define CAUSE_TIMER 0x8000000000000007

#define READ_CSR(name) ({ uint64_t value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })

static uint64_t now(void *context) {
    return TIME * NANOS_PER_TICK;
}

static void ring(void *context, uint32_t rank) {
    SOFTWARE_INTERRUPT[rank] = 1;
}

static size_t mask(void *context) {
    size_t before;
    __asm__ volatile("csrrci %0, mstatus, %1" : "=r"(before) : "i"(MSTATUS_MIE) : "memory");
    return before & MSTATUS_MIE;
}

static void restore(void *context, size_t before) {
    __asm__ volatile("csrs mstatus, %0" ::"r"(before) : "memory");
}

static uint32_t is_masked(void *context) {
    return !(READ_CSR(mstatus) & MSTATUS_MIE);
}

/* What each hart has done so far, for `check_masking`. */
static volatile uint32_t halts[HARTS], traps[HARTS];

static void halt(void *context) {
    halts[READ_CSR(mhartid)]++;
    __asm__ volatile("wfi");
    restore(context, MSTATUS_MIE);
    mask(context);
}

static void set_alarm(void *context, uint64_t deadline) {
    ALARM[READ_CSR(mhartid)] = deadline / NANOS_PER_TICK + 1;
}

static const mpb_port port = {
    .now = now, .ring = ring, .mask = mask, .restore = restore, .is_masked = is_masked,
    .halt = halt, .set_alarm = set_alarm,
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
    mpb_mark(&geometry, mpbs, sizeof mpbs, READ_CSR(mhartid), &port, 1);
    print(place), print(": "), print(what), print("\n");
    stop(0);
}

void report(const char *name) {
    print("ok      "), print(name), print("\n");
}

void handle_trap(void) {
    uint64_t hart = READ_CSR(mhartid), cause = READ_CSR(mcause);
    traps[hart]++;
    if (cause == CAUSE_SOFTWARE) {
        SOFTWARE_INTERRUPT[hart] = 0;
        __asm__ volatile("fence" ::: "memory");
        mpb_answer(endpoints[hart]);
    } else if (cause == CAUSE_TIMER) {
        ALARM[hart] = UINT64_MAX;
    } else {
        fail("trap", "an exception");
    }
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

/* One page each, as in xv6. Nothing may reach the lowest bytes. */
uint64_t stacks[HARTS][512] __attribute__((aligned(16)));

void trap(void);

void start(uint32_t hart) {
    ALARM[hart] = UINT64_MAX;
    __asm__ volatile("csrw mtvec, %0; csrw mie, %1" ::"r"(trap), "r"(MIE_SOFTWARE_AND_TIMER));
    restore(0, MSTATUS_MIE);
    check_attaching(hart);

    OK(mpb_attach(&geometry, mpbs, sizeof mpbs, hart, &port, 60 * SECOND,
                  storage[hart], sizeof storage[hart], &endpoints[hart]));
    check_all(endpoints[hart]);
    check_masking(endpoints[hart], hart);
    if (hart == 0) report("a masked wait");
    for (int word = 0; word < 8; word++) CHECK(stacks[hart][word] == 0);
    OK(mpb_barrier(endpoints[hart], MPB_FOREVER));
    check_marking(endpoints[hart], hart);
    if (hart == 0) {
        report("marking, and a stack of 4 KiB");
        stop(1);
    }
    for (;;) __asm__ volatile("wfi");
}

/* The trap saves no floating-point register, so `_start` turns that unit off, which a reset need not
 * do. Any use of it is then an exception. The trap's `sc.d` ends a reservation that the handler has
 * left, or that the handler's stores have made stale, as `mret` need not. */
__asm__(".section .boot, \"ax\"\n"
        ".global _start\n"
        "_start: csrr a0, mhartid\n"
        "li t0, 3 << 13\n"
        "csrc mstatus, t0\n"
        "addi t0, a0, 1\n"
        "slli t0, t0, 12\n"
        "lla sp, stacks\n"
        "add sp, sp, t0\n"
        "tail start\n"
        ".balign 4\n"
        "trap:\n"
        ".irp register, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7\n"
        "addi sp, sp, -8\n"
        "sd \\register, (sp)\n"
        ".endr\n"
        "call handle_trap\n"
        "ld t0, (sp)\n"
        "sc.d zero, t0, (sp)\n"
        ".irp register, a7, a6, a5, a4, a3, a2, a1, a0, t6, t5, t4, t3, t2, t1, t0, ra\n"
        "ld \\register, (sp)\n"
        "addi sp, sp, 8\n"
        ".endr\n"
        "mret\n"
        ".text\n");
