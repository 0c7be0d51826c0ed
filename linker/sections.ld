/* The image, in the IMAGE region of the script that includes this. QEMU loads every section in
   place and zeroes .bss. Stacks, buffers and MPBs go in FREE, which nothing clears. */
ENTRY(_start)

SECTIONS {
    .text : { KEEP(*(.boot)) *(.text .text.*) } > IMAGE
    .note : { KEEP(*(.note.pvh)) } > IMAGE
    .rodata : { *(.rodata .rodata.* .srodata .srodata.* .got) } > IMAGE
    .data : ALIGN(4K) { *(.data .data.* .sdata .sdata.*) } > IMAGE
    .bss : ALIGN(4K) { *(.bss .bss.* .sbss .sbss.*) } > IMAGE
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .ARM.exidx .ARM.exidx.*) }
}

__free_start = ORIGIN(FREE);
__free_end = ORIGIN(FREE) + LENGTH(FREE);
