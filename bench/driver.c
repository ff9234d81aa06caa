/* Times one subject, in a process of its own.
 *
 *     SUBJECT RUNTIME MODEL THREADS OUTPUT[:f:SHAPE] INPUT:TYPE:SHAPE... [STATE:TYPE:SHAPE:OUTPUT]
 *
 * A type is f, i or b. If the values matter they follow it, apart by commas, and repeat to fill the tensor.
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
    MOST_SAMPLES = 1 << 17
};

static const char *parse_tensor(char *text, rabbet_tensor *tensor, int64_t *shape, const char **out_rest) {
    const char *name = strsep(&text, ":");
    if (!text)
        return name;
    char *type = strsep(&text, ":");
    char *sizes = strsep(&text, ":");
    *out_rest = text;
    rabbet_dtype dtype = *type == 'f' ? RABBET_FLOAT32 : *type == 'b' ? RABBET_BOOL : RABBET_INT64;
    size_t count = 1;
    *tensor = (rabbet_tensor){sizeof *tensor, dtype, .shape = shape};
    while (sizes && *sizes && tensor->rank < RABBET_MAX_RANK) {
        shape[tensor->rank] = strtoll(strsep(&sizes, "x"), NULL, 10);
        count *= (size_t)shape[tensor->rank++];
    }
    tensor->byte_size = count * (*type == 'f' ? sizeof(float) : *type == 'b' ? sizeof(bool) : sizeof(int64_t));
    tensor->data = aligned_alloc(64, tensor->byte_size / 64 * 64 + 64);
    if (!tensor->data)
        subject_fail("out of memory");
    char *next = type;
    for (size_t i = 0; i < count; i++) {
        float value = type[1] ? strtof((*next ? next : type) + 1, &next) : *type == 'f' ? cosf((float)i) : 1;
        if (dtype == RABBET_FLOAT32)
            ((float *)tensor->data)[i] = value;
        else if (dtype == RABBET_BOOL)
            ((bool *)tensor->data)[i] = value != 0;
        else
            ((int64_t *)tensor->data)[i] = (int64_t)value;
    }
    return name;
}

static void time_runs(const workload *job, long samples, long batch) {
    static double times[MOST_SAMPLES];
    if (samples < 1 || samples > MOST_SAMPLES || batch < 1)
        subject_fail("expected SAMPLES BATCH");
    size_t allocations_before = allocation_count();
    for (long i = 0; i < samples; i++) {
        uint64_t start = clock_ns();
        for (long j = 0; j < batch; j++)
            subject_run(job);
        times[i] = ns_to_ms(clock_ns() - start) / (double)batch;
    }
    double allocations = (double)(allocation_count() - allocations_before) / (double)(samples * batch);
    double median = sort_for_median(times, (size_t)samples);
    printf("{\"run_ms\": %.7f, \"worst_ms\": %f, \"allocations\": %f, \"peak_mb\": %f, \"resident_mb\": %f}\n", median,
           times[samples - 1], allocations, memory_mb("VmHWM:"), memory_mb("VmRSS:"));
}

int main(int argc, char **argv) {
    static int64_t shapes[MOST_INPUTS + 1][RABBET_MAX_RANK];
    static workload job;
    if (argc < 6 || argc > 5 + MOST_INPUTS)
        subject_fail("usage: SUBJECT RUNTIME MODEL THREADS OUTPUT INPUT...");
    job = (workload){.runtime = argv[1], .model = argv[2], .threads = (int)strtol(argv[3], NULL, 10)};
    job.output_name = parse_tensor(argv[4], &job.output, shapes[MOST_INPUTS], &job.state_output);
    for (size_t i = 0; i < (size_t)argc - 5; i++, job.input_count++)
        job.input_names[i] = parse_tensor(argv[5 + i], &job.inputs[i], shapes[i], &job.state_output);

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
        time_runs(&job, samples, strtol(rest, NULL, 10));
    }
    return 0;
}
