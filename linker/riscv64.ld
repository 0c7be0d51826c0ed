/* OpenSBI keeps the first 2 MiB, and the device tree is at the top of memory. */
MEMORY {
    IMAGE : ORIGIN = 0x80200000, LENGTH = 14M
    FREE : ORIGIN = 0x81000000, LENGTH = 256M
}

INCLUDE sections.ld
