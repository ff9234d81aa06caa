/* The sandbox's first step on Linux: limits on writing, and Landlock. */
#include "platform/sandbox.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/folder.h"
#include "platform/machine.h"
#include "platform/system.h"

#include "platform/syscalls_linux.h"
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Declared here because the distributions' kernel headers are older than the kernels that people run. */
enum {
    LANDLOCK_QUERY_VERSION = 1,
    LANDLOCK_PATH_RULE = 1,
    ACCESS_WRITE_FILE = 1 << 1,
    ACCESS_READ_FILE = 1 << 2,
    ACCESS_READ_FOLDER = 1 << 3,
    ACCESS_REMOVE_FILE = 1 << 5,
    ACCESS_MAKE_FILE = 1 << 8,
    ACCESS_TRUNCATE = 1 << 14,
    ACCESS_CONTROL_DEVICE = 1 << 15,
    ACCESS_READING = ACCESS_READ_FILE | ACCESS_READ_FOLDER,
    ACCESS_DRIVING = ACCESS_READING | ACCESS_WRITE_FILE | ACCESS_TRUNCATE | ACCESS_CONTROL_DEVICE,
};

typedef struct __attribute__((packed)) landlock_path_rule {
    uint64_t access;
    int32_t descriptor;
} landlock_path_rule;

/* Every file right that a version of Landlock knows. What is not handled would be allowed everywhere. */
static uint64_t handled_access(long version) {
    static const unsigned right_counts[] = {0, 13, 14, 15, 15, 16};
    return (UINT64_C(1) << right_counts[size_min((size_t)version, COUNT_OF(right_counts) - 1)]) - 1;
}

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static rabbet_status allow_path(int ruleset, const char *path, uint64_t access, rabbet_error *error) {
    landlock_path_rule rule = {.access = is_folder(path) ? access : access & ~(uint64_t)ACCESS_READ_FOLDER,
                               .descriptor = open(path, O_PATH | O_CLOEXEC)};
    if (rule.descriptor < 0)
        return fail_system(error, "cannot open '%s'", path);
    rabbet_status status = RABBET_OK;
    if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) != 0)
        status = fail_system(error, "cannot give the worker access to '%s'", path);
    close(rule.descriptor);
    return status;
}

/* Not the whole folder, which could be somebody's home. What cannot be opened, such as a dangling link, is simply not
 * allowed. */
static void allow_libraries_at(int ruleset, const char *place) {
    path_buffer folder;
    if (path_make_absolute(&folder, place, NULL) != RABBET_OK)
        return;
    if (!is_folder(place)) {
        if (allow_path(ruleset, place, ACCESS_READ_FILE, NULL) != RABBET_OK)
            return;
        path_to_parent(&folder);
    }
    allow_path(ruleset, folder.text, ACCESS_READ_FOLDER, NULL);
    arena memory = {0};
    const char **names;
    size_t count;
    if (folder_list(folder.text, SIZE_MAX, &memory, &names, &count, NULL) != RABBET_OK)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *path = strncmp(names[i], "lib", 3) == 0 && strstr(names[i], ".so")
                               ? arena_format(&memory, "%s/%s", folder.text, names[i])
                               : NULL;
        if (path && !is_folder(path))
            allow_path(ruleset, path, ACCESS_READ_FILE, NULL);
    }
    arena_free(&memory);
}

static const struct {
    const char *pattern;
    uint64_t access;
} driver_paths[] = {
    /* Installed software, and the lists that lead to it. */
    {"/{lib,lib64,opt,usr,nix/store}", ACCESS_READING},
    {"/etc/{ld.so.cache,OpenCL,drirc,glvnd,nvidia,vulkan}", ACCESS_READING},
    /* Facts about the hardware. */
    {"/sys", ACCESS_READING},
    {"/proc/{cpuinfo,devices,driver,meminfo,modules,self,sys/vm}", ACCESS_READING},
    {"/dev/{random,urandom}", ACCESS_READING},
    {"/dev", ACCESS_READ_FOLDER},
    /* CUDA names its threads here. */
    {"/proc/self/task", ACCESS_DRIVING},
    {"/dev/{accel,dma_heap,dri/renderD*,dxg,fastrpc*,galcore,kfd,kgsl*,mali*,null,nvhost*,nvmap,nvgpu,nvidia*,rknpu}",
     ACCESS_DRIVING},
};

static void allow_drivers(int ruleset, uint64_t handled) {
    for (size_t i = 0; i < COUNT_OF(driver_paths); i++) {
        glob_t found = {0};
        if (glob(driver_paths[i].pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0)
            for (size_t match = 0; match < found.gl_pathc; match++)
                allow_path(ruleset, found.gl_pathv[match], driver_paths[i].access & handled, NULL);
        globfree(&found);
    }
}

static rabbet_status apply_ruleset(int ruleset, uint64_t handled, const sandbox_policy *policy, rabbet_error *error) {
    const uint64_t writing = ACCESS_WRITE_FILE | ACCESS_REMOVE_FILE | ACCESS_MAKE_FILE | ACCESS_TRUNCATE;
    for (size_t i = 0; i < policy->readable_count; i++)
        TRY(allow_path(ruleset, policy->readable[i], ACCESS_READING, error));
    for (size_t i = 0; i < policy->library_count; i++)
        allow_libraries_at(ruleset, policy->libraries[i]);
    if (policy->drivers)
        allow_drivers(ruleset, handled);
    if (policy->writable)
        TRY(allow_path(ruleset, policy->writable, (ACCESS_READING | writing) & handled, error));
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 ? RABBET_OK
                                                                : fail_system(error, "cannot apply Landlock");
}

static rabbet_status restrict_files(const sandbox_policy *policy, bool *out_applied, rabbet_error *error) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_QUERY_VERSION);
    if (version < 1)
        return RABBET_OK;
    uint64_t handled = handled_access(version);
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return fail_system(error, "cannot make a Landlock ruleset");
    rabbet_status status = apply_ruleset(ruleset, handled, policy, error);
    close(ruleset);
    *out_applied = status == RABBET_OK;
    return status;
}

rabbet_status sandbox_restrict_files(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    outcome->data_bytes = process_data_bytes();
    TRY(system_lower_limit(RLIMIT_CORE, 0, error));
    TRY(system_lower_limit(RLIMIT_FSIZE, policy->file_bytes, error));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fail_system(error, "cannot drop the worker's privileges");
    /* Landlock binds only this thread and later ones, so it would not be the whole truth with others running. */
    return process_thread_count() <= 1 ? restrict_files(policy, &outcome->files, error) : RABBET_OK;
}
