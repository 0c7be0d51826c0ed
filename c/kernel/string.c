/* What the compiler may call. The library has copies of its own, which must not clash with these. */
#include <stddef.h>

void *memset(void *to, int byte, size_t size) {
    for (size_t at = 0; at < size; at++) ((volatile char *)to)[at] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t size) {
    for (size_t at = 0; at < size; at++) ((volatile char *)to)[at] = ((const char *)from)[at];
    return to;
}
