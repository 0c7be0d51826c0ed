/* The firmware keeps the first MiB, and its tables at the top of memory. */
MEMORY {
    IMAGE : ORIGIN = 1M, LENGTH = 15M
    FREE : ORIGIN = 16M, LENGTH = 960M
}

INCLUDE sections.ld
