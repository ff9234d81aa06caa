/* Measuring and restricting the test's own process. */
#include "support/host.h"

#include "support/files.h"

#include "platform/syscalls_linux.h"
#include <linux/capability.h>
#include <seccomp.h>

size_t memory_bytes(const char *field) {
    rabbet_source status = read_file("/proc/self/status");
    const char *line = memmem(status.bytes, status.byte_size, field, strlen(field));
    expect(line);
    return strtoull(line + strlen(field) + 1, NULL, 10) * 1024;
}

void deny_system_call(const char *name, int code) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    expect(filter);

    expect(seccomp_rule_add(filter, SCMP_ACT_ERRNO((unsigned)code), seccomp_syscall_resolve_name(name), 0) == 0);
    bool loaded = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0 && seccomp_load(filter) == 0;
    seccomp_release(filter);
    if (!loaded)
        skip_because("the kernel has no seccomp filters");
}

bool kernel_has_landlock(void) {
    const int query_version = 1;
    return syscall(SYS_landlock_create_ruleset, NULL, 0, query_version) >= 1;
}

void skip_without_landlock(void) {
    if (!kernel_has_landlock())
        skip_because("the kernel has no Landlock");
}

void obey_permissions(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    expect(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective &= ~(1U << CAP_DAC_OVERRIDE);
    expect(syscall(SYS_capset, &header, sets) == 0);
}
