/* Taking turns to parse and compile. */
#include "compile/turns.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/machine.h"

#include <unistd.h>

enum {
    /** So that one compiler that hangs does not hold up every other open. */
    FEWEST_BY_DEFAULT = 2,
    /** Memory runs out before cores do. */
    MOST_BY_DEFAULT = 4
};

/* Counting the cores reads files, which an open that hits the cache need not pay for. */
static size_t limit_of(const compile_turns *turns) {
    return turns->limit ? turns->limit : size_min(size_max(machine_core_count(), FEWEST_BY_DEFAULT), MOST_BY_DEFAULT);
}

static bool try_take(compile_turns *turns, size_t limit) {
    uint32_t taken = turns->taken;
    while (taken < limit)
        if (atomic_compare_exchange_weak(&turns->taken, &taken, taken + 1))
            return true;
    return false;
}

rabbet_status turn_take(compile_turns *turns, progress *work, rabbet_error *error) {
    size_t limit = limit_of(turns);
    if (try_take(turns, limit))
        return RABBET_OK;
    progress_begin(work, RABBET_STAGE_QUEUED);
    do {
        TRY(progress_check(work, error));
        usleep(PROGRESS_POLL_MS * 1000);
    } while (!try_take(turns, limit));
    return RABBET_OK;
}

void turn_give_back(compile_turns *turns) {
    /* There is no turn to give back in a child that a callback forked during this one. */
    uint32_t taken = turns->taken;
    while (taken && !atomic_compare_exchange_weak(&turns->taken, &taken, taken - 1))
        continue;
}
