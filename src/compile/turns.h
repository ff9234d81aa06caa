/* The bound on how many of a context's opens parse or compile at once. */
#ifndef RABBET_COMPILE_TURNS_H
#define RABBET_COMPILE_TURNS_H

#include "base/observer.h"

typedef struct compile_turns {
    /** 0 for the default. */
    uint32_t limit;
    _Atomic uint32_t taken;
} compile_turns;

/** Waits, and fails only if the open is cancelled. Whoever holds a turn must not wait for a lock of the cache. */
rabbet_status turn_take(compile_turns *turns, progress *work, rabbet_error *error);
void turn_give_back(compile_turns *turns);

#endif
