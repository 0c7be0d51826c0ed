/* QEMU's RISC-V `virt` board, and the registers of its harts. */
#include <stdint.h>

#define HARTS 4
#define NANOS_PER_TICK 100

#define UART (*(volatile char *)0x10000000)
#define EXIT (*(volatile uint32_t *)0x100000)
#define SOFTWARE_INTERRUPT ((volatile uint32_t *)0x2000000)
#define ALARM ((volatile uint64_t *)0x2004000)
#define TIME (*(volatile uint64_t *)0x200bff8)

#define SSTATUS_SIE 2
/* The supervisor's software interrupt, in `sip`, `sie` and `mideleg`. */
#define DOORBELL 2
#define INTERRUPT (1ull << 63)

#define READ_CSR(name) ({ uint64_t value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })
#define WRITE_CSR(name, value) __asm__ volatile("csrw " #name ", %0" ::"r"(value) : "memory")

/* Supervisor mode cannot read `mhartid`, so `tp` holds it. */
static inline uint32_t this_hart(void) {
    uint64_t hart;
    __asm__ volatile("mv %0, tp" : "=r"(hart));
    return hart;
}

extern uint64_t stacks[HARTS][512];

/* Both run in supervisor mode. */
void kernel_main(void);
void handle_trap(void);
