/* Core 0 finds its vector table at the secure alias of SSRAM1. */
MEMORY {
    IMAGE : ORIGIN = 0x10000000, LENGTH = 4M
    FREE : ORIGIN = 0x80000000, LENGTH = 16M
}

INCLUDE sections.ld
