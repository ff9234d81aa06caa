/* What the drivers measure of their own process. */
#include "measure.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t allocations;

/* These take the place of the C library's for the whole process, and pass each call on to it. */
#define COUNTED(name, parameters, ...)                                                     \
    void *libc_##name parameters __asm__("__libc_" #name);                                 \
    __attribute__((visibility("default"))) void *counted_##name parameters __asm__(#name); \
    void *counted_##name parameters {                                                      \
        allocations++;                                                                     \
        return libc_##name(__VA_ARGS__);                                                   \
    }

COUNTED(malloc, (size_t size), size)
COUNTED(calloc, (size_t count, size_t size), count, size)
COUNTED(realloc, (void *memory, size_t size), memory, size)
COUNTED(memalign, (size_t alignment, size_t size), alignment, size)

__attribute__((visibility("default"))) int posix_memalign(void **out_memory, size_t alignment, size_t size) {
    *out_memory = counted_memalign(alignment, size);
    return *out_memory ? 0 : ENOMEM;
}

size_t allocation_count(void) {
    return allocations;
}

void subject_fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

double memory_mb(const char *label) {
    char line[256];
    double kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, label, strlen(label)) == 0)
            kilobytes = strtod(line + strlen(label), NULL);
    if (status)
        fclose(status);
    return kilobytes / 1024;
}

static int compare(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

double sort_for_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

size_t heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
