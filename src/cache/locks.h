/* The cache's two locks: the right to build a key, and the hold on an entry. Both end with their process. */
#ifndef RABBET_CACHE_LOCKS_H
#define RABBET_CACHE_LOCKS_H

#include "base/observer.h"
#include "cache/layout.h"

/** The right to build a key. Its file lasts only as long as it is held, so one that is free is a dead process's. */
typedef struct key_lock {
    /** -1 when it is not held. */
    int file;
    path_buffer path;
} key_lock;

/** RABBET_OK also when somebody else has it; see `file`. */
rabbet_status key_lock_try(const char *dir, const digest *key, key_lock *out_lock, rabbet_error *error);

rabbet_status key_lock_wait(const char *dir, const digest *key, uint64_t timeout_ms, progress *work, key_lock *out_lock,
                            rabbet_error *error);

void key_lock_release(key_lock *lock);

/** Marks an entry's folder as in use until the descriptor is closed. RABBET_NOT_FOUND if there is none. */
rabbet_status entry_hold(const char *folder, int *out_hold, rabbet_error *error);

/** Ends a hold, unless it is -1, and counts that as a use. */
void entry_end_use(int *hold);

/**
 * Keeps everybody else out of an entry, which makes them wait, so end it at once. The claim is -1 if the entry is in
 * use. RABBET_NOT_FOUND if it has gone.
 */
rabbet_status entry_claim(const char *folder, int *out_claim, rabbet_error *error);
void entry_end_claim(int *claim);

#endif
