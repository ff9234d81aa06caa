/* Facts about the machine, on macOS. */
#include "platform/machine.h"

#include <libproc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Takes 32-bit values too, since every Mac is little-endian. 0 if there is no such name. */
static uint64_t read_number(const char *name) {
    uint64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

/* Only the fastest kind of core counts: work that is split evenly would wait for the others. */
uint32_t machine_core_count_without_quota(void) {
    uint64_t count = read_number("hw.perflevel0.physicalcpu");
    if (!count)
        count = read_number("hw.physicalcpu");
    return count ? (uint32_t)count : 1;
}

uint32_t machine_core_count(void) {
    return machine_core_count_without_quota();
}

uint64_t machine_memory_bytes(void) {
    return read_number("hw.memsize");
}

/* The family names the cores' design, and so their extensions. */
cpu_features machine_cpu_features(void) {
    struct utsname system = {0};
    uname(&system);
    cpu_features features;
    snprintf(features.text, sizeof features.text, "macos %.32s %x", system.machine,
             (unsigned)read_number("hw.cpufamily"));
    return features;
}

uint64_t process_peak_resident_bytes(void) {
    struct rusage usage;
    /* In bytes, where Linux has kilobytes. */
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)usage.ru_maxrss : 0;
}

uint64_t process_data_bytes(void) {
    struct rusage_info_v0 usage;
    return proc_pid_rusage(getpid(), RUSAGE_INFO_V0, (rusage_info_t *)&usage) == 0 ? usage.ri_phys_footprint : 0;
}

uint32_t process_thread_count(void) {
    struct proc_taskinfo task;
    return proc_pidinfo(getpid(), PROC_PIDTASKINFO, 0, &task, sizeof task) == sizeof task ? (uint32_t)task.pti_threadnum
                                                                                          : 1;
}
