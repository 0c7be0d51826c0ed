/* Names that a program may define for itself. Rust has no weak symbols. */
#include "RCCE_lib.h"

#define WEAK __attribute__((weak))

int rcce_tile_divider(int tile);

WEAK RCCE_COMM RCCE_P_COMM;

WEAK int id_compare(const void *left, const void *right) {
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

WEAK void print_dividers(void) {
    int tile;
    for (tile = 0; tile < RCCE_MAXNP / 2; tile++)
        printf("Clock divider for tile %d is %d\n", tile, rcce_tile_divider(tile));
}
