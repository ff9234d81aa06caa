/*
 * One subject of the Gated DeltaNet benchmark. It greets with the variants that this CPU has, then answers each line:
 * "check" with its error against the float64 reference, and "SAMPLES CALLS" with the time of a call and the FMA peak.
 */
#include "gdn.h"

#include "kernels/gdn/reference.h"
#include "kernels/gdn/variants.h"
#include "kernels/prefetch.h"

#include <math.h>
#include <pthreadpool.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    HEADS = 16,
    HEAD_SIZE = 128,
    TOKEN_FLOATS = HEADS * HEAD_SIZE,
    STATE_FLOATS = TOKEN_FLOATS * HEAD_SIZE,
    PEAK_SAMPLES = 5,
};

static rabbet_gdn_call call;
/* Calls take the states in turn, so that enough of them keep each other out of the cache. */
static size_t states, next_state;
static clockid_t sample_clock;
static pthreadpool_t pool;
static const gdn_variant *variant;
static void (*run_subject)(size_t state);

void give_up(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

/* Aligned as ONNX Runtime aligns its own tensors. */
static float *random_floats(size_t count, float low, float high) {
    static uint32_t seed = 1;
    float *floats = aligned_alloc(CACHE_LINE, count * sizeof *floats);
    if (!floats)
        give_up("out of memory");
    for (size_t index = 0; index < count; index++) {
        seed = seed * 1664525 + 1013904223;
        floats[index] = low + (high - low) * (float)(seed >> 8) * 0x1p-24F;
    }
    return floats;
}

/* LinearAttention has no L2 norm, so neither side does one: keys are drawn with a length near 1. */
static void make_call(size_t tokens, bool decay_per_channel) {
    float bound = sqrtf(3.0F / HEAD_SIZE);
    call = (rabbet_gdn_call){.struct_size = sizeof call,
                             .decay_per_channel = decay_per_channel,
                             .batch = 1,
                             .tokens = tokens,
                             .value_heads = HEADS,
                             .key_size = HEAD_SIZE,
                             .value_size = HEAD_SIZE};
    call.query = random_floats(tokens * TOKEN_FLOATS, -bound, bound);
    call.key = random_floats(tokens * TOKEN_FLOATS, -bound, bound);
    call.value = random_floats(tokens * TOKEN_FLOATS, -1, 1);
    call.decay = random_floats(tokens * (decay_per_channel ? TOKEN_FLOATS : HEADS), -0.2F, 0);
    call.beta = random_floats(tokens * HEADS, 0, 1);
    call.output = random_floats(tokens * TOKEN_FLOATS, 0, 0);
    call.state = random_floats(states * STATE_FLOATS, -1, 1);
}

static void run_rabbet(size_t state) {
    rabbet_gdn_call current = call;
    rabbet_error error;
    current.state += state * STATE_FLOATS;
    if (rabbet_gdn_run(&current, pool, &error) != RABBET_OK)
        give_up(error.message);
}

static void run_variant_task(void *prepared, size_t task) {
    gdn_run_task_with(variant, prepared, task);
}

static void run_variant(size_t state) {
    rabbet_gdn_call prepared;
    rabbet_error error;
    if (gdn_prepare(&call, &prepared, &error) != RABBET_OK)
        give_up(error.message);
    prepared.state += state * STATE_FLOATS;
    pthreadpool_parallelize_1d(pool, run_variant_task, &prepared, gdn_task_count(&prepared), 0);
}

static void negate_head(void *state, size_t head) {
    negate_floats(variant->isa, (float *)state + head * (STATE_FLOATS / HEADS), STATE_FLOATS / HEADS);
}

/* The least that any step must do: read the state and write it. */
static void run_floor(size_t state) {
    pthreadpool_parallelize_1d(pool, negate_head, call.state + state * STATE_FLOATS, HEADS, 0);
}

static double relative_error(const float *actual, const float *expected, size_t count) {
    float worst = 0, largest = 0;
    for (size_t index = 0; index < count; index++) {
        worst = fmaxf(worst, isfinite(actual[index]) ? fabsf(actual[index] - expected[index]) : 1e30F);
        largest = fmaxf(largest, fabsf(expected[index]));
    }
    return worst / largest;
}

static void answer_check(void) {
    rabbet_gdn_call expected = call;
    rabbet_error error;
    expected.state = memcpy(random_floats(STATE_FLOATS, 0, 0), call.state, STATE_FLOATS * sizeof(float));
    expected.output = random_floats(call.tokens * TOKEN_FLOATS, 0, 0);
    if (gdn_reference(&expected, &error) != RABBET_OK)
        give_up(error.message);
    run_subject(0);
    printf("{\"error\": %g}\n", fmax(relative_error(call.output, expected.output, call.tokens * TOKEN_FLOATS),
                                     relative_error(call.state, expected.state, STATE_FLOATS)));
    free(expected.state);
    free(expected.output);
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(sample_clock, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

/* The fastest sample is the one that other processes disturbed least. */
static void answer_timing(size_t samples, size_t calls) {
    double call_us = INFINITY, peak = 0;
    for (size_t sample = 0; sample < samples; sample++) {
        double start = now_us();
        for (size_t index = 0; index < calls; index++)
            run_subject(next_state++ % states);
        call_us = fmin(call_us, (now_us() - start) / (double)calls);
    }
    for (size_t sample = 0; sample < PEAK_SAMPLES; sample++) {
        double start = now_us(), count = saturate_fma(variant->isa);
        peak = fmax(peak, count / (now_us() - start));
    }
    printf("{\"call_us\": %.3f, \"peak_fma_per_us\": %.1f}\n", call_us, peak);
}

/* Moves this thread to the `allowed` CPUs whose rank is from `first` up to `end`. Threads that it starts inherit them.
 */
static void pin(const cpu_set_t *allowed, int first, int end) {
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    for (int cpu = 0, rank = 0; cpu < CPU_SETSIZE && rank < end; cpu++)
        if (CPU_ISSET(cpu, allowed) && rank++ >= first)
            CPU_SET(cpu, &chosen);
    if (first < end && sched_setaffinity(0, sizeof chosen, &chosen) != 0)
        give_up("there are too few CPUs for these threads");
}

/* `words` are "rabbet", "floor", the name of a variant, or "onnxruntime" with a library and a model. */
static void open_subject(char **words, int threads) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        give_up("cannot list the CPUs");
    /* A lone thread's own clock leaves out the time for which another process had the core. */
    sample_clock = threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    pin(&allowed, 1, threads);
    if (strcmp(words[0], "onnxruntime") == 0 && words[1] && words[2]) {
        linear_attention_open(words[1], words[2], threads, &call, states);
        run_subject = linear_attention_run;
    } else {
        pool = pthreadpool_create((size_t)threads);
        if (!pool)
            give_up("cannot start the threads");
        run_subject = strcmp(words[0], "rabbet") == 0 ? run_rabbet : run_variant;
        if (strcmp(words[0], "floor") == 0)
            run_subject = run_floor;
    }
    pin(&allowed, 0, 1);
}

/* Takes the variant called `name`, or else the best. */
static void choose_variant_and_greet(const char *name) {
    printf("{\"variants\": [");
    for (const gdn_variant *const *next = gdn_variants; *next; next++) {
        if (!isa_available((*next)->isa))
            continue;
        printf("%s\"%s\"", variant ? ", " : "", isa_name((*next)->isa));
        if (!variant || strcmp(name, isa_name((*next)->isa)) == 0)
            variant = *next;
    }
    printf("]}\n");
}

int main(int argc, char **argv) {
    if (argc < 6) {
        fprintf(stderr, "Usage: %s TOKENS head|channel STATES THREADS SUBJECT [LIBRARY MODEL]\n", argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    states = strtoul(argv[3], NULL, 10);
    make_call(strtoul(argv[1], NULL, 10), strcmp(argv[2], "channel") == 0);
    open_subject(argv + 5, (int)strtol(argv[4], NULL, 10));
    choose_variant_and_greet(argv[5]);
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        char *rest;
        size_t samples = strtoul(line, &rest, 10);
        if (strcmp(line, "check\n") == 0)
            answer_check();
        else
            answer_timing(samples, strtoul(rest, NULL, 10));
    }
    return 0;
}
