/* What the drivers measure of their own process. */
#ifndef RABBET_BENCH_MEASURE_H
#define RABBET_BENCH_MEASURE_H

#include <stddef.h>

_Noreturn void subject_fail(const char *message);

/** A line of /proc/self/status, such as "VmHWM:". */
double memory_mb(const char *label);

/** Calls of malloc and its kin so far, by any library. Exact only while one thread allocates. */
size_t allocation_count(void);

/** What malloc has given out and not had back, with its own overhead. */
size_t heap_bytes(void);

double sort_for_median(double *values, size_t count);

#endif
