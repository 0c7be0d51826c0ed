/* QEMU puts the device tree in the first 2 MiB. */
MEMORY {
    IMAGE : ORIGIN = 0x40200000, LENGTH = 14M
    FREE : ORIGIN = 0x41000000, LENGTH = 256M
}

INCLUDE sections.ld
