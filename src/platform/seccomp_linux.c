/* The sandbox's second step on Linux: the memory limit, and a list of allowed system calls. */
#include "platform/sandbox.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/machine.h"
#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    SOCKET_IOCTL_FAMILY = 0x89
};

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

rabbet_status sandbox_restrict_calls(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    /* Only the policy for drivers leaves /proc readable, and only it has grown since the first step. */
    if (policy->drivers)
        outcome->data_bytes = process_data_bytes();
    /* Not RLIMIT_AS, which counts mapped weights and address space that allocators only reserve. */
    TRY(system_lower_limit(RLIMIT_DATA, outcome->data_bytes + policy->memory_bytes, error));
    return restrict_system_calls(policy, &outcome->system_calls, error);
}
