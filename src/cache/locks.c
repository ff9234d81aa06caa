/* Taking locks on things that others remove. A lock counts only if its path still leads to what was locked. */
#include "cache/locks.h"

#include "base/clock.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/inode.h"

#include <errno.h>
#include <unistd.h>

enum {
    /** A claim lasts microseconds, unless its process has been stopped. */
    CLAIM_PATIENCE_MS = 2000
};

rabbet_status key_lock_try(const char *dir, const digest *key, key_lock *out_lock, rabbet_error *error) {
    out_lock->file = -1;
    TRY(cache_prepare_path(dir, "locks", key, &out_lock->path, error));
    TRY(lock_open_file(out_lock->path.text, &out_lock->file, error));
    if (!lock_try(out_lock->file, LOCK_EXCLUSIVE) || !path_leads_to(out_lock->path.text, out_lock->file))
        file_close(&out_lock->file);
    return RABBET_OK;
}

/* Polled, since a blocked flock could not be cancelled. */
rabbet_status key_lock_wait(const char *dir, const digest *key, uint64_t timeout_ms, progress *work, key_lock *out_lock,
                            rabbet_error *error) {
    uint64_t start_ns = clock_ns();
    for (bool waiting = false;; waiting = true) {
        TRY(key_lock_try(dir, key, out_lock, error));
        if (out_lock->file >= 0)
            return RABBET_OK;
        if (!waiting)
            progress_begin(work, RABBET_STAGE_WAIT);
        TRY(progress_check(work, error));
        if ((clock_ns() - start_ns) / NS_PER_MS > timeout_ms)
            return fail(error, RABBET_TIMED_OUT,
                        "another process has been compiling it for longer than the time limit");
        usleep(PROGRESS_POLL_MS * 1000);
    }
}

void key_lock_release(key_lock *lock) {
    if (lock->file < 0)
        return;
    /* Somebody may have removed the cache by hand, and somebody else made a new file. */
    if (path_leads_to(lock->path.text, lock->file))
        unlink(lock->path.text);
    lock_release(lock->file);
    file_close(&lock->file);
}

static bool share_after_claims(int folder) {
    for (int waited_ms = 0; !lock_try(folder, LOCK_SHARED); waited_ms++) {
        if (waited_ms == CLAIM_PATIENCE_MS)
            return false;
        usleep(1000);
    }
    return true;
}

static rabbet_status fail_absent(const char *folder, rabbet_error *error) {
    return fail(error, RABBET_NOT_FOUND, "the cache has no entry '%s'", folder);
}

static rabbet_status open_entry(const char *folder, int *out_descriptor, rabbet_error *error) {
    *out_descriptor = folder_open(folder);
    if (*out_descriptor >= 0)
        return RABBET_OK;
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        return fail_absent(folder, error);
    error_set_system(error, "cannot open '%s'", folder);
    return fail_within(error, RABBET_CACHE_UNAVAILABLE, "an entry cannot be read");
}

rabbet_status entry_hold(const char *folder, int *out_hold, rabbet_error *error) {
    TRY(open_entry(folder, out_hold, error));
    bool shared = share_after_claims(*out_hold);
    if (shared && path_leads_to(folder, *out_hold))
        return RABBET_OK;
    file_close(out_hold);
    return shared ? fail_absent(folder, error)
                  : fail(error, RABBET_CACHE_UNAVAILABLE, "another process keeps '%s' locked", folder);
}

void entry_end_use(int *hold) {
    if (*hold >= 0)
        inode_touch(*hold, ".");
    file_close(hold);
}

rabbet_status entry_claim(const char *folder, int *out_claim, rabbet_error *error) {
    TRY(open_entry(folder, out_claim, error));
    /* Another claim is not a use, so it is waited out. */
    bool claimed = lock_try(*out_claim, LOCK_EXCLUSIVE) ||
                   (share_after_claims(*out_claim) && lock_try(*out_claim, LOCK_EXCLUSIVE));
    bool present = path_leads_to(folder, *out_claim);
    if (!claimed || !present)
        entry_end_claim(out_claim);
    return present ? RABBET_OK : fail_absent(folder, error);
}

void entry_end_claim(int *claim) {
    if (*claim >= 0)
        lock_release(*claim);
    file_close(claim);
}
