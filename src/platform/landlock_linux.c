/* The sandbox on Linux: resource limits, Landlock, then a seccomp allow-list. */
#include "platform/sandbox.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/folder.h"
#include "platform/machine.h"
#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

enum {
    SOCKET_IOCTL_FAMILY = 0x89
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

/* By name, because architectures have different subsets. */
static const char *const allowed_calls[] = {
    /* Memory. OpenVINO's JIT makes pages executable. */
    "brk",
    "get_mempolicy",
    "madvise",
    "mbind",
    "mmap",
    "mprotect",
    "mremap",
    "munmap",
    /* Files. Landlock decides which. */
    "access",
    "close",
    "dup",
    "faccessat",
    "faccessat2",
    "fdatasync",
    "fstat",
    "fsync",
    "ftruncate",
    "getcwd",
    "getdents64",
    "lseek",
    "lstat",
    "newfstatat",
    "openat",
    "pread64",
    "pwrite64",
    "read",
    "readlink",
    "readlinkat",
    "readv",
    "stat",
    "statx",
    "unlink",
    "unlinkat",
    "write",
    "writev",
    /* Threads and time. */
    "clock_getres",
    "clock_gettime",
    "clock_nanosleep",
    "exit",
    "exit_group",
    "futex",
    "getcpu",
    "gettimeofday",
    "membarrier",
    "nanosleep",
    "restart_syscall",
    "rseq",
    "rt_sigaction",
    "rt_sigprocmask",
    "rt_sigreturn",
    "sched_getaffinity",
    "sched_yield",
    "set_robust_list",
    "sigaltstack",
    /* Facts about the process itself. */
    "getegid",
    "geteuid",
    "getgid",
    "getpid",
    "getrandom",
    "getrusage",
    "gettid",
    "getuid",
    "sysinfo",
    "uname",
};

/* Drivers share memory with the device, wait on descriptors, and tune their threads. */
static const char *const driver_calls[] = {
    "dup",
    "dup3",
    "epoll_create1",
    "epoll_ctl",
    "epoll_pwait",
    "epoll_wait",
    "eventfd2",
    "fallocate",
    "fstatfs",
    "getpriority",
    "memfd_create",
    "mincore",
    "mlock",
    "msync",
    "munlock",
    "pipe2",
    "poll",
    "ppoll",
    "pselect6",
    "sched_get_priority_max",
    "sched_get_priority_min",
    "sched_getparam",
    "sched_getscheduler",
    "select",
    "set_mempolicy",
    "statfs",
};

static int allow_calls(scmp_filter_ctx filter, const char *const *names, size_t count) {
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        int call = seccomp_syscall_resolve_name(names[i]);
        if (call >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    return result;
}

static int add_driver_rules(scmp_filter_ctx filter) {
    static const struct {
        int call;
        unsigned argument;
        uint32_t value;
    } commands[] = {
        {SCMP_SYS(fcntl), 1, F_ADD_SEALS},
        {SCMP_SYS(fcntl), 1, F_DUPFD_CLOEXEC},
        {SCMP_SYS(prctl), 0, PR_GET_NAME},
        {SCMP_SYS(prctl), 0, PR_SET_NAME},
    };
    int result = allow_calls(filter, driver_calls, COUNT_OF(driver_calls));
    for (size_t i = 0; i < COUNT_OF(commands) && result == 0; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, commands[i].call, 1,
                                  SCMP_CMP(commands[i].argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, commands[i].value));
    /* O_ASYNC can signal another process. */
    if (result == 0)
        result =
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 2,
                             SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, F_SETFL), SCMP_A2(SCMP_CMP_MASKED_EQ, O_ASYNC, 0));
    /* Every family of ioctl but the terminal's, which can type into it, and the sockets', which can aim a signal. */
    for (uint64_t family = 0; family <= UINT8_MAX && result == 0; family++)
        if (family != 'T' && family != SOCKET_IOCTL_FAMILY)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
                                      SCMP_A1(SCMP_CMP_MASKED_EQ, UINT8_MAX << 8, family << 8));
    return result;
}

static int add_rules(scmp_filter_ctx filter) {
    const uint64_t low_word = UINT32_MAX;
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } conditional[] = {
        {SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        /* For abort(). */
        {SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (uint64_t)getpid(), 0)},
        {SCMP_SYS(sched_setaffinity), SCMP_A0(SCMP_CMP_EQ, 0, 0)},
        {SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0)},
        /* The other commands can signal a process or lock a file. */
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_MASKED_EQ, low_word, F_GETFD)},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_MASKED_EQ, low_word, F_DUPFD_CLOEXEC)},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_MASKED_EQ, low_word, F_SETFD)},
        {SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_MASKED_EQ, low_word, F_GETFL)},
    };
    /* A filter cannot read clone3's flags. This answer makes the C library use clone. */
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    for (size_t i = 0; i < COUNT_OF(conditional) && result == 0; i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call, 1, &conditional[i].condition);
    return result == 0 ? allow_calls(filter, allowed_calls, COUNT_OF(allowed_calls)) : result;
}

static rabbet_status restrict_system_calls(const sandbox_policy *policy, bool *out_applied, rabbet_error *error) {
    /* A kernel with filters gets as far as the missing argument. */
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) == 0 || errno != EFAULT)
        return RABBET_OK;
    /* Refusing rather than killing lets a newer C library or vendor probe for a call and do without it. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return fail_memory(error);
    int result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
    if (result == 0)
        result = add_rules(filter);
    if (result == 0 && policy->drivers)
        result = add_driver_rules(filter);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    *out_applied = result == 0;
    errno = -result;
    return result == 0 ? RABBET_OK : fail_system(error, "cannot apply the seccomp filter");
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

rabbet_status sandbox_restrict_calls(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    /* Only the policy for drivers leaves /proc readable, and only it has grown since the first step. */
    if (policy->drivers)
        outcome->data_bytes = process_data_bytes();
    /* Not RLIMIT_AS, which counts mapped weights and address space that allocators only reserve. */
    TRY(system_lower_limit(RLIMIT_DATA, outcome->data_bytes + policy->memory_bytes, error));
    return restrict_system_calls(policy, &outcome->system_calls, error);
}
