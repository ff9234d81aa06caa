/* Facts about the machine and this process. */
#ifndef RABBET_PLATFORM_MACHINE_H
#define RABBET_PLATFORM_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/** The cores that this process may run on, counting hyperthreads of one core once. At least 1. */
uint32_t machine_core_count_without_quota(void);

/** The same, but no more than a container's quota of CPU time can keep busy. */
uint32_t machine_core_count(void);

/** The machine's memory, or a container's limit if that is less. */
uint64_t machine_memory_bytes(void);

typedef struct cpu_features {
    char text[128];
} cpu_features;

/** Equal on two machines when a vendor would pick the same instruction sets on both. */
cpu_features machine_cpu_features(void);

/** The most memory that this process has had resident. */
uint64_t process_peak_resident_bytes(void);

uint32_t process_thread_count(void);

/** Whether its memory or the size of its files is limited, which a child inherits. */
bool process_has_limits(void);

/** What the worker's memory limit counts: private writable mappings on Linux, the physical footprint on macOS. */
uint64_t process_data_bytes(void);

#endif
