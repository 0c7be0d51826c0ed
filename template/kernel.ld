/* QEMU's RISC-V `virt` board, after OpenSBI. */
ENTRY(_start)

SECTIONS {
    . = 0x80200000;
    .text : { *(.text.start) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
    . = ALIGN(16);
    stacks = .;
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
