/* QEMU's RISC-V `virt` board with no firmware, which starts every hart at the start of memory. */
ENTRY(_start)

SECTIONS {
    . = 0x80000000;
    .text : { KEEP(*(.boot)) *(.text .text.*) }
    .rodata : { *(.srodata .srodata.* .rodata .rodata.*) }
    .data : ALIGN(4K) { *(.sdata .sdata.* .data .data.*) }
    .bss : { *(.sbss .sbss.* .bss .bss.*) }
}
