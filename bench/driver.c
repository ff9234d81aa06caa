/* Times one subject, in a process of its own.
 *
 *     SUBJECT RUNTIME MODEL THREADS OUTPUT[:f:SHAPE] INPUT:f|i:SHAPE...
 *
 * It prints a line of JSON about the open. Then for each line "SAMPLES BATCH" that it reads, it times that many batches
 * of runs and prints a line with the median time of one run.
 */
#include "subject.h"

#include "base/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SAMPLES = 4096
};

void subject_fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static const char *parse_tensor(char *text, rabbet_tensor *tensor, int64_t *shape) {
    const char *name = strsep(&text, ":");
    if (!text)
        return name;
    bool is_float = *strsep(&text, ":") == 'f';
    size_t count = 1;
    *tensor = (rabbet_tensor){sizeof *tensor, is_float ? RABBET_FLOAT32 : RABBET_INT64, .shape = shape};
    while (text && tensor->rank < RABBET_MAX_RANK) {
        shape[tensor->rank] = strtoll(strsep(&text, "x"), NULL, 10);
        count *= (size_t)shape[tensor->rank++];
    }
    tensor->byte_size = count * (is_float ? sizeof(float) : sizeof(int64_t));
    tensor->data = aligned_alloc(64, (tensor->byte_size + 63) / 64 * 64);
    if (!tensor->data)
        subject_fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        if (is_float)
            ((float *)tensor->data)[i] = cosf((float)i);
        else
            ((int64_t *)tensor->data)[i] = 1;
    }
    return name;
}

static double peak_mb(void) {
    char line[256];
    double kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kilobytes = strtod(line + 6, NULL);
    if (status)
        fclose(status);
    return kilobytes / 1024;
}

static int compare_times(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median_run_ms(const workload *job, long samples, long batch) {
    static double times[MOST_SAMPLES];
    if (samples < 1 || samples > MOST_SAMPLES || batch < 1)
        subject_fail("expected SAMPLES BATCH");
    for (long i = 0; i < samples; i++) {
        uint64_t start = clock_ns();
        for (long j = 0; j < batch; j++)
            subject_run(job);
        times[i] = ns_to_ms(clock_ns() - start) / (double)batch;
    }
    qsort(times, (size_t)samples, sizeof *times, compare_times);
    return times[samples / 2];
}

int main(int argc, char **argv) {
    static int64_t shapes[MOST_INPUTS + 1][RABBET_MAX_RANK];
    static workload job;
    if (argc < 6 || argc > 5 + MOST_INPUTS)
        subject_fail("usage: SUBJECT RUNTIME MODEL THREADS OUTPUT INPUT...");
    job = (workload){.runtime = argv[1], .model = argv[2], .threads = (int)strtol(argv[3], NULL, 10)};
    job.output_name = parse_tensor(argv[4], &job.output, shapes[MOST_INPUTS]);
    for (size_t i = 0; i < (size_t)argc - 5; i++, job.input_count++)
        job.input_names[i] = parse_tensor(argv[5 + i], &job.inputs[i], shapes[i]);

    uint64_t start = clock_ns();
    subject_load_runtime(&job);
    uint64_t loaded = clock_ns();
    subject_open(&job);
    uint64_t opened = clock_ns();
    subject_bind(&job);
    float first_value = subject_run(&job)[0];
    printf("{\"runtime_ms\": %f, \"open_ms\": %f, \"first_run_ms\": %f, \"first_value\": %g}\n",
           ns_to_ms(loaded - start), ns_to_ms(opened - loaded), ns_to_ms(clock_ns() - opened), first_value);

    char line[64];
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        char *rest;
        long samples = strtol(line, &rest, 10);
        double run_ms = median_run_ms(&job, samples, strtol(rest, NULL, 10));
        printf("{\"run_ms\": %.7f, \"peak_mb\": %f}\n", run_ms, peak_mb());
    }
    return 0;
}
