/* What Linux's control groups allow this process. */
#ifndef RABBET_PLATFORM_CGROUP_H
#define RABBET_PLATFORM_CGROUP_H

#include <stdint.h>

/*
 * Each gives the tightest limit of the process's group and of those above it, in version 1 or 2, or UINT64_MAX if there
 * is none. `root` goes before every path: it is "", or a folder with a recording of /proc and /sys.
 */

/** The quota of CPU time, in CPUs, rounded up. */
uint64_t cgroup_cpu_limit(const char *root);
uint64_t cgroup_memory_limit(const char *root);

#endif
