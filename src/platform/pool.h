/* A process-wide allocator for a vendor's tensors, on huge pages. Any thread may call it.
 *
 * Loading a model is mostly page faults, as the vendor repacks its weights into fresh memory. One huge page takes the
 * place of 512 of those faults. The pool can also be trimmed at any moment, which a vendor's own arena cannot. malloc
 * will not do either: it unmaps a large block as soon as it is freed, so every run would fault its memory in again.
 */
#ifndef RABBET_PLATFORM_POOL_H
#define RABBET_PLATFORM_POOL_H

#include <stddef.h>

/** Aligned to 64 bytes, with at least as many spare after the end, which vector kernels may read. */
void *pool_allocate(size_t size);
/** The same for memory that is not meant to be touched, which then takes no huge page and splits no free span. */
void *pool_reserve(size_t size);
void pool_free(void *memory);

/** Gives free memory back to the system. */
void pool_trim(void);

#endif
