/* What the kernels' checks share. They do without cmocka, so that a cross compiler alone can build them. */
#ifndef RABBET_TESTS_KERNELS_CHECK_H
#define RABBET_TESTS_KERNELS_CHECK_H

#include "kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

/** The name and the function, for a row in a table of checks. */
#define NAMED(test) #test, test

/** Whether to run a check. If the CPU lacks `isa`, prints so and counts the check as skipped. */
bool check_can_run(isa_level isa, const char *name);
void check_record(isa_level isa, const char *name, bool passed);
/** Prints the totals and returns the exit status. */
int check_finish(void);

/** The same sequence in every run. */
uint32_t check_random(void);
void check_fill_randomly(void *bytes, size_t size);

/** Prints the first element that differs. */
bool check_same(const void *actual, const void *expected, size_t size, size_t element_size);

/** Bytes with guard bytes around them, between two pages that fault when touched. */
typedef struct fenced {
    uint8_t *bytes;
    size_t size;
    uint8_t *region;
    size_t region_size;
} fenced;

typedef enum placement {
    AT_FIRST_FENCE,
    AT_LAST_FENCE,
    MISALIGNED,
    PLACEMENT_COUNT,
} placement;

/** A copy of `contents`, or guard bytes if that is NULL. Exits if there is no memory. */
fenced fenced_create(const void *contents, size_t size, placement where);
/** Returns whether the guard bytes were intact. */
bool fenced_release(fenced *buffer);

#endif
