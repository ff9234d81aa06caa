/* Facts about the machine, on Linux. */
#include "platform/machine.h"

#include "platform/cgroup.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* The number after `label` on the first line of a kernel file that starts with it; `otherwise` if there is none. */
static uint64_t read_number(const char *path, const char *label, uint64_t otherwise) {
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    char line[256];
    uint64_t number = otherwise;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0) {
            number = strtoull(line + strlen(label), NULL, 10);
            break;
        }
    }
    fclose(file);
    return number;
}

uint32_t machine_core_count_without_quota(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    if (!read_number("/sys/devices/system/cpu/smt/active", "", 0))
        return (uint32_t)CPU_COUNT(&allowed);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char path[96];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", cpu);
        size_t first_sibling = read_number(path, "", cpu);
        CPU_SET(first_sibling, &cores);
    }
    return (uint32_t)CPU_COUNT(&cores);
}

uint32_t machine_core_count(void) {
    uint32_t cores = machine_core_count_without_quota();
    uint64_t quota = cgroup_cpu_limit("");
    return quota < cores ? (uint32_t)quota : cores;
}

uint64_t machine_memory_bytes(void) {
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t limit = cgroup_memory_limit("");
    return limit < bytes ? limit : bytes;
}

#if defined(__x86_64__)
/* The raw words, so that extensions newer than this code count too. Bits that tell of microcode, mitigations or a
 * hypervisor are masked, because they differ across a fleet of like machines. */
cpu_features machine_cpu_features(void) {
    unsigned basic[4] = {0};
    unsigned extended[4] = {0};
    unsigned further[4] = {0};
    unsigned enabled_state = 0;
    __get_cpuid(1, &basic[0], &basic[1], &basic[2], &basic[3]);
    __get_cpuid_count(7, 0, &extended[0], &extended[1], &extended[2], &extended[3]);
    __get_cpuid_count(7, 1, &further[0], &further[1], &further[2], &further[3]);
    if (basic[2] & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(enabled_state) : "c"(0) : "edx");
    cpu_features features;
    snprintf(features.text, sizeof features.text, "x86_64 %x %x %x %x %x %x %x", basic[2] & 0x32981203U,
             extended[1] & 0xdc230128U, extended[2] & 0x5f42U, extended[3] & 0x3c0010cU, further[0] & 0xa00030U,
             further[3], enabled_state & 0x600e6U);
    return features;
}
#else
cpu_features machine_cpu_features(void) {
    struct utsname system = {0};
    uname(&system);
    cpu_features features;
    snprintf(features.text, sizeof features.text, "%s %lx %lx", system.machine, getauxval(AT_HWCAP),
             getauxval(AT_HWCAP2));
    return features;
}
#endif

/* Not getrusage, whose figure carries over from the process that started this one. */
uint64_t process_peak_resident_bytes(void) {
    return read_number("/proc/self/status", "VmHWM:", 0) * 1024;
}

uint64_t process_data_bytes(void) {
    return read_number("/proc/self/status", "VmData:", 0) * 1024;
}

uint32_t process_thread_count(void) {
    return (uint32_t)read_number("/proc/self/status", "Threads:", 1);
}
