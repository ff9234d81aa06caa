/* Fails one of rabbet's allocations, and keeps count of those that are not freed. It sees the C library's allocator
 * when rabbet or Jansson calls it, the memory pool, and each piece of an arena, which protobuf-c allocates from. */
#ifndef RABBET_TESTS_ENDURANCE_ALLOCATOR_H
#define RABBET_TESTS_ENDURANCE_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

/** Counts from 1, so 0 fails none. With `lasting`, all the later ones fail too. */
void allocator_start(size_t failing, bool lasting);

/** Returns how many were asked for. */
size_t allocator_stop(void);

/** Of the blocks that were allocated between the last start and stop. */
size_t allocator_unfreed(void);

/** The calls that led to the first failure, for addr2line. */
void allocator_print_failure(void);

#endif
