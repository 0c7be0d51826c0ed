// Every core goes from 32-bit protected mode to `main(start_info, order of arrival)`.

// The PVH note, which has QEMU enter at `_start` with the start_info in %ebx.
.section .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad _start

.section .boot, "ax"

// Where a start-up IPI sends a core, in real mode. It runs from a copy in the first mebibyte.
.code16
.global trampoline, trampoline_end
trampoline:
    cli
    lgdtl %cs:(gdt_pointer - trampoline)
    mov $1, %eax
    mov %eax, %cr0
    ljmpl $0x18, $_start
gdt_pointer:
    .word gdt_end - gdt - 1
    .long gdt
trampoline_end:

.code32
.global _start
_start:
    lgdt %cs:gdt_pointer
    mov $0x10, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov $0x20, %eax             // CR4.PAE
    mov %eax, %cr4
    mov $level_4, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx       // EFER.LME
    rdmsr
    or $0x100, %eax
    wrmsr
    mov $0x80000001, %eax       // CR0.PG and PE, with the caches on
    mov %eax, %cr0
    ljmp $0x08, $1f
.code64
1:  mov $1, %esi
    lock xadd %esi, arrivals(%rip)
    imul ${stack_size}, %rsi, %rax
    mov $__free_end, %esp
    sub %rax, %rsp
    mov %ebx, %edi
    call {main}

.data
arrivals:
    .long 0
.balign 8
gdt:
    .quad 0
    .quad 0x00af9b000000ffff    // 64-bit code
    .quad 0x00cf93000000ffff    // data
    .quad 0x00cf9b000000ffff    // 32-bit code
gdt_end:

// The first 4 GiB map to themselves in 2 MiB pages, uncached from the APICs up.
.balign 4096
level_2:
    .set page, 0
    .rept 0xfec00000 >> 21
    .quad page << 21 | 0x83
    .set page, page + 1
    .endr
    .rept 2048 - (0xfec00000 >> 21)
    .quad page << 21 | 0x9b
    .set page, page + 1
    .endr
level_3:
    .quad level_2 + 0x0003, level_2 + 0x1003, level_2 + 0x2003, level_2 + 0x3003
    .balign 4096
level_4:
    .quad level_3 + 3
    .balign 4096
