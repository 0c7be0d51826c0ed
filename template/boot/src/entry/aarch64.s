// Every core turns on its MMU and caches, and calls `main(order of arrival)`.

.section .boot, "ax"
.global _start
_start:
    mov x0, #0xff00             // attribute 0 is device memory, and 1 is write-back
    msr mair_el1, x0
    ldr x0, =0x803519           // 39 bits in 4 KiB pages, walked through the caches; no TTBR1
    msr tcr_el1, x0
    ldr x0, =level_1
    msr ttbr0_el1, x0
    ldr x0, =vectors
    msr vbar_el1, x0
    isb
    mrs x0, sctlr_el1
    mov x1, #0x1005             // M, C and I
    orr x0, x0, x1
    msr sctlr_el1, x0
    isb

    ldr x1, =arrivals
1:  ldxr w0, [x1]
    add w2, w0, #1
    stxr w3, w2, [x1]
    cbnz w3, 1b
    ldr x1, =__free_end
    mov x2, #{stack_size}
    msub x1, x0, x2, x1
    mov sp, x1
    b {main}

// Only an IRQ at EL1, the sixth entry, is expected.
.balign 2048
vectors:
    .rept 5
    b {exception}
    .balign 128
    .endr
    b save_and_handle
    .rept 10
    .balign 128
    b {exception}
    .endr

save_and_handle:
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 30
    str x\n, [sp, #-16]!
    .endr
    bl {interrupt}
    .irp n, 30, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
    ldr x\n, [sp], #16
    .endr
    eret

.data
.balign 4096
level_1:
    .quad 0x0060000000000401    // the first GiB: devices, never executed
    .quad 0x0000000040000705    // the second: RAM, inner shareable
    .balign 4096
arrivals:
    .long 0
