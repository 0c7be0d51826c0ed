/* Machine mode, which starts each hart in supervisor mode and passes its interrupts on. */
#include "machine.h"

#define MSTATUS_TO_SUPERVISOR (1 << 11)
#define MIE_SOFTWARE_AND_TIMER 0x88
#define MCAUSE_SOFTWARE (INTERRUPT | 3)

/* One page each, as in xv6. */
uint64_t stacks[HARTS][512] __attribute__((aligned(16)));

/* The CLINT interrupts only machine mode, and that cannot be delegated. */
__attribute__((interrupt("machine"), aligned(4))) static void pass_on(void) {
    uint64_t hart = READ_CSR(mhartid);
    if (READ_CSR(mcause) == MCAUSE_SOFTWARE) {
        SOFTWARE_INTERRUPT[hart] = 0;
    } else {
        ALARM[hart] = UINT64_MAX;
    }
    /* An IPI that this has cleared unseen was about stores that the handler must see. */
    __asm__ volatile("fence; csrs mip, %0" ::"i"(DOORBELL) : "memory");
}

void trap(void);

void start(uint64_t hart) {
    ALARM[hart] = UINT64_MAX;
    WRITE_CSR(pmpaddr0, UINT64_MAX >> 10);
    WRITE_CSR(pmpcfg0, 0xf);
    WRITE_CSR(satp, 0);
    WRITE_CSR(medeleg, 0xffff);
    WRITE_CSR(mideleg, DOORBELL);
    WRITE_CSR(mie, MIE_SOFTWARE_AND_TIMER | DOORBELL);
    WRITE_CSR(mtvec, pass_on);
    WRITE_CSR(stvec, trap);
    WRITE_CSR(mepc, kernel_main);
    /* This also turns the floating-point unit off, as the traps save none of its registers. */
    WRITE_CSR(mstatus, MSTATUS_TO_SUPERVISOR);
    __asm__ volatile("mv tp, %0; mret" ::"r"(hart));
}

/* The trap's `sc.d` ends a reservation that the handler has left, or that the handler's stores have made
 * stale, as `sret` need not. */
__asm__(".section .boot, \"ax\"\n"
        ".global _start\n"
        "_start: csrr a0, mhartid\n"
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
        "sret\n"
        ".text\n");
