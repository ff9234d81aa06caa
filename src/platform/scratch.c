/* Temporary folders, on any POSIX system. */
#include "platform/scratch.h"

#include "base/error.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/fork.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_PREFIX "rabbet-scratch-"
#define NAME_TEMPLATE NAME_PREFIX "XXXXXX"

enum {
    MOST_ATTEMPTS = 16
};

static const char *parent_folder(void) {
    const char *named = getenv("TMPDIR");
    return named && named[0] == '/' ? named : "/tmp";
}

static bool is_own_and_private(int folder) {
    struct stat facts;
    return fstat(folder, &facts) == 0 && facts.st_uid == geteuid() && (facts.st_mode & 0777) == FOLDER_PRIVATE;
}

static void remove_if_abandoned(void *user, const char *path) {
    (void)user;
    const char *name = path_last_part(path);
    if (strlen(name) != strlen(NAME_TEMPLATE) || strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return;
    int folder = folder_open(path);
    if (folder >= 0 && is_own_and_private(folder) && lock_try(folder, LOCK_EXCLUSIVE))
        folder_remove(path);
    file_close(&folder);
}

void scratch_sweep(void) {
    folder_visit(parent_folder(), remove_if_abandoned, NULL, NULL);
}

/* RABBET_OK with no hold if another process swept the folder before it was locked. */
static rabbet_status make_and_hold(path_buffer *out_path, int *out_hold, rabbet_error *error) {
    TRY(path_format(out_path, error, "%s/" NAME_TEMPLATE, parent_folder()));
    if (!mkdtemp(out_path->text))
        return fail_system(error, "cannot make the temporary folder '%s'", out_path->text);
    *out_hold = folder_open(out_path->text);
    if (*out_hold < 0 && errno != ENOENT) {
        rabbet_status status = fail_system(error, "cannot open the temporary folder '%s'", out_path->text);
        rmdir(out_path->text);
        return status;
    }
    if (*out_hold >= 0 && !(lock_try(*out_hold, LOCK_SHARED) && path_leads_to(out_path->text, *out_hold)))
        file_close(out_hold);
    return RABBET_OK;
}

rabbet_status scratch_make(scratch_folder *out_folder, rabbet_error *error) {
    *out_folder = (scratch_folder){0};
    scratch_sweep();
    path_buffer path;
    int hold = -1;
    for (int attempt = 0; hold < 0 && attempt < MOST_ATTEMPTS; attempt++)
        TRY(make_and_hold(&path, &hold, error));
    if (hold < 0)
        return fail(error, RABBET_SYSTEM_ERROR, "new folders in '%s' vanish at once", parent_folder());
    *out_folder = (scratch_folder){strdup(path.text), hold, fork_generation()};
    if (out_folder->path)
        return RABBET_OK;
    folder_remove(path.text);
    close(hold);
    return fail_memory(error);
}

void scratch_remove(scratch_folder *folder) {
    if (!folder->path)
        return;
    if (folder->generation == fork_generation())
        folder_remove(folder->path);
    close(folder->hold);
    free(folder->path);
    *folder = (scratch_folder){0};
}
