/* Machine mode, which starts each hart in supervisor mode and passes its interrupts on. */
#include "machine.h"

#define MSTATUS_TO_SUPERVISOR (1 << 11)
#define MIE_SOFTWARE_AND_TIMER 0x88

/* One page each, as in xv6. */
uint64_t stacks[HARTS][512] __attribute__((aligned(16)));

/* Where machine mode keeps two registers, as it cannot trust the interrupted stack pointer. */
static uint64_t scratch[HARTS][2];

void pass_on(void);
void trap(void);

void start(uint64_t hart) {
    ALARM[hart] = UINT64_MAX;
    WRITE_CSR(pmpaddr0, UINT64_MAX >> 10);
    WRITE_CSR(pmpcfg0, 0xf);
    WRITE_CSR(satp, 0);
    WRITE_CSR(medeleg, 0xffff);
    WRITE_CSR(mideleg, DOORBELL);
    WRITE_CSR(mie, MIE_SOFTWARE_AND_TIMER | DOORBELL);
    WRITE_CSR(mscratch, scratch[hart]);
    WRITE_CSR(mtvec, pass_on);
    WRITE_CSR(stvec, trap);
    WRITE_CSR(mepc, kernel_main);
    /* This also turns the floating-point unit off, as the traps save none of its registers. */
    WRITE_CSR(mstatus, MSTATUS_TO_SUPERVISOR);
    __asm__ volatile("mv tp, %0; mret" ::"r"(hart));
}

/* The CLINT interrupts only machine mode, and that cannot be delegated. This clears the software interrupt, whose
 * cause is 3, or else the alarm, and raises the supervisor's. */
__asm__(".balign 4\n"
        "pass_on: csrrw a0, mscratch, a0\n"
        "sd t0, (a0); sd t1, 8(a0)\n"
        "csrr t0, mhartid\n"
        "csrr t1, mcause\n"
        "andi t1, t1, 4\n"
        "bnez t1, 1f\n"
        "li t1, 0x2000000; slli t0, t0, 2; add t0, t0, t1\n"
        "sw zero, (t0)\n"
        "j 2f\n"
        "1: li t1, 0x2004000; slli t0, t0, 3; add t0, t0, t1\n"
        "li t1, -1; sd t1, (t0)\n"
        "2: fence; csrsi mip, 2\n"
        "ld t0, (a0); ld t1, 8(a0)\n"
        "csrrw a0, mscratch, a0\n"
        "mret\n");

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
