/* The checksum of an artefact. It is on the path of every warm open, so it runs at the speed of memory. */
#ifndef RABBET_CACHE_FILE_CHECKSUM_H
#define RABBET_CACHE_FILE_CHECKSUM_H

#include "base/digest.h"
#include "base/observer.h"

/** Uses up to `threads` threads, whose number does not change the result. Leaves none of the file resident. */
rabbet_status file_checksum(int file, const char *name, uint32_t threads, const progress *work, checksum *out_sum,
                            rabbet_error *error);

#endif
