/* Every Gated DeltaNet variant agrees with the float64 reference, whatever the shape, the data or the caller. */
#include "check.h"

#include "base/checked.h"
#include "kernels/gdn/float_mode.h"
#include "kernels/gdn/reference.h"
#include "kernels/gdn/variants.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if HAVE_PTHREADPOOL
#include <pthreadpool.h>
#endif

#define TOLERANCE 1e-5

extern const gdn_variant gdn_wide;

enum {
    QUERY,
    KEY,
    VALUE,
    DECAY,
    BETA,
    STATE,
    OUTPUT,
    EXPECTED_STATE,
    EXPECTED_OUTPUT,
    TENSOR_COUNT
};

/* A prepared call, and its tensors between fences. */
typedef struct problem {
    rabbet_gdn_call call;
    fenced buffers[TENSOR_COUNT];
} problem;

static float *data_of(const problem *work, int tensor) {
    return (float *)work->buffers[tensor].bytes;
}

static size_t count_of(const problem *work, int tensor) {
    return work->buffers[tensor].size / sizeof(float);
}

static float uniform(float low, float high) {
    return low + (high - low) * (float)(check_random() >> 8) * 0x1p-24F;
}

static void fill(const problem *work, int tensor, float low, float high) {
    for (size_t index = 0; index < count_of(work, tensor); index++)
        data_of(work, tensor)[index] = uniform(low, high);
}

/* A strided tensor ends with its last token, not with its last stride. */
static size_t strided_count(const rabbet_gdn_call *call, size_t stride, size_t token_size) {
    return (call->batch * call->tokens - 1) * stride + token_size;
}

static void create_buffers(problem *work) {
    const rabbet_gdn_call *call = &work->call;
    size_t tokens = call->batch * call->tokens, heads = call->value_heads;
    size_t state = call->batch * heads * call->key_size * call->value_size;
    size_t output = tokens * size_max(heads, call->query_heads) * call->value_size;
    const size_t counts[TENSOR_COUNT] = {
        [QUERY] = strided_count(call, call->query_stride, call->query_heads * call->key_size),
        [KEY] = strided_count(call, call->key_stride, call->key_heads * call->key_size),
        [VALUE] = strided_count(call, call->value_stride, heads * call->value_size),
        [DECAY] = tokens * heads * (call->decay_per_channel ? call->key_size : 1),
        [BETA] = tokens * heads,
        [STATE] = state,
        [OUTPUT] = output,
        [EXPECTED_STATE] = state,
        [EXPECTED_OUTPUT] = output,
    };
    placement where = check_random() >> 31 ? AT_FIRST_FENCE : AT_LAST_FENCE;
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++)
        work->buffers[tensor] = fenced_create(NULL, counts[tensor] * sizeof(float), where);
}

/* `shape` with any tensor, which is enough to be checked. */
static rabbet_gdn_call with_placeholders(rabbet_gdn_call shape) {
    static float placeholder;
    shape.struct_size = sizeof shape;
    shape.query = shape.key = shape.value = shape.decay = shape.beta = shape.state = shape.output = &placeholder;
    return shape;
}

/* Random data. `batch` and `value_heads` default to 1. */
static problem problem_create(rabbet_gdn_call shape) {
    problem work;
    rabbet_error error;
    shape = with_placeholders(shape);
    shape.batch = size_max(shape.batch, 1);
    shape.value_heads = size_max(shape.value_heads, 1);
    if (gdn_prepare(&shape, &work.call, &error) != RABBET_OK) {
        puts(error.message);
        exit(1);
    }
    create_buffers(&work);
    work.call.query = data_of(&work, QUERY);
    work.call.key = data_of(&work, KEY);
    work.call.value = data_of(&work, VALUE);
    work.call.decay = data_of(&work, DECAY);
    work.call.beta = data_of(&work, BETA);
    work.call.state = data_of(&work, STATE);
    work.call.output = data_of(&work, OUTPUT);
    /* Keys much longer than 1 would make the recurrence diverge. */
    float key_bound = shape.normalize ? 3 : 1.4F / sqrtf((float)shape.key_size);
    fill(&work, QUERY, -2, 2);
    fill(&work, KEY, -key_bound, key_bound);
    fill(&work, VALUE, -1, 1);
    fill(&work, DECAY, -0.3F, 0);
    fill(&work, BETA, 0, 1);
    fill(&work, STATE, -1, 1);
    return work;
}

/* Returns `passed`, if the guard bytes were intact too. */
static bool problem_finish(problem *work, bool passed) {
    const rabbet_gdn_call *call = &work->call;
    for (int tensor = 0; tensor < TENSOR_COUNT; tensor++)
        passed &= fenced_release(&work->buffers[tensor]);
    if (!passed)
        printf("%zu tokens, heads %zu/%zu/%zu, state %zu x %zu, decay per %s\n", call->tokens, call->query_heads,
               call->key_heads, call->value_heads, call->key_size, call->value_size,
               call->decay_per_channel ? "channel" : "head");
    return passed;
}

/* The same call, from a copy of the state, into the expected tensors. */
static rabbet_gdn_call twin_of(const problem *work) {
    rabbet_gdn_call twin = work->call;
    twin.state = memcpy(data_of(work, EXPECTED_STATE), twin.state, work->buffers[STATE].size);
    twin.output = data_of(work, EXPECTED_OUTPUT);
    return twin;
}

static bool run_reference(const problem *work) {
    rabbet_gdn_call twin = twin_of(work);
    return gdn_reference(&twin, NULL) == RABBET_OK;
}

static void run(const gdn_variant *variant, const rabbet_gdn_call *call) {
    for (size_t task = 0; task < gdn_task_count(call); task++)
        gdn_run_task_with(variant, call, task);
}

/* A NaN is wanted exactly where the reference has one. */
static bool is_close(const problem *work, int tensor, int expected_tensor) {
    const float *actual = data_of(work, tensor), *expected = data_of(work, expected_tensor);
    float largest = 0;
    for (size_t index = 0; index < count_of(work, tensor); index++)
        largest = fmaxf(largest, fabsf(expected[index]));
    for (size_t index = 0; index < count_of(work, tensor); index++) {
        if (isnan(expected[index]) ? isnan(actual[index])
                                   : fabsf(actual[index] - expected[index]) <= TOLERANCE * largest)
            continue;
        printf("element %zu of the %s is %.9g; it should be %.9g\n", index, tensor == STATE ? "state" : "output",
               actual[index], expected[index]);
        return false;
    }
    return true;
}

static bool results_are_close(const problem *work) {
    return is_close(work, OUTPUT, EXPECTED_OUTPUT) && is_close(work, STATE, EXPECTED_STATE);
}

static bool results_are_same(const problem *work) {
    return check_same(work->call.output, data_of(work, EXPECTED_OUTPUT), work->buffers[OUTPUT].size, sizeof(float)) &&
           check_same(work->call.state, data_of(work, EXPECTED_STATE), work->buffers[STATE].size, sizeof(float));
}

/* Releases `work`. */
static bool matches_reference(const gdn_variant *variant, problem work) {
    bool passed = run_reference(&work);
    run(variant, &work.call);
    return problem_finish(&work, passed && results_are_close(&work));
}

/* Every test runs with each kind of decay. */
typedef struct subject {
    const gdn_variant *variant;
    bool per_channel;
} subject;

static rabbet_gdn_call shape_of(subject tested, size_t tokens, size_t key_size, size_t value_size) {
    return (rabbet_gdn_call){.decay_per_channel = tested.per_channel,
                             .normalize = true,
                             .epsilon = 1e-6F,
                             .tokens = tokens,
                             .key_size = key_size,
                             .value_size = value_size};
}

static bool shape_matches(subject tested, size_t tokens, size_t key_size, size_t value_size) {
    rabbet_gdn_call shape = shape_of(tested, tokens, key_size, value_size);
    shape.normalize = check_random() >> 31;
    return matches_reference(tested.variant, problem_create(shape));
}

static bool test_ragged_sizes_stay_in_bounds(subject tested) {
    static const size_t widths[] = {63, 64, 65, 127, 128, 129, 149, 256, 257, 403};
    bool passed = true;
    for (size_t size = 1; size <= 37; size++)
        passed &= shape_matches(tested, size, 7, 19) && shape_matches(tested, 13, size, 5) &&
                  shape_matches(tested, 13, 5, size);
    for (size_t index = 0; index < COUNT_OF(widths); index++)
        passed &= shape_matches(tested, 13, 19, widths[index]);
    return passed && shape_matches(tested, 1, 128, 128) && shape_matches(tested, 19, 128, 128);
}

static bool test_long_keys_work_up_to_the_limit(subject tested) {
    return shape_matches(tested, 13, GDN_MAX_CHUNKED_KEY_SIZE, 9) &&
           shape_matches(tested, 13, GDN_MAX_CHUNKED_KEY_SIZE + 1, 9) && shape_matches(tested, 7, GDN_MAX_KEY_SIZE, 9);
}

static bool test_heads_group_both_ways_in_strided_batches(subject tested) {
    static const struct { size_t query, key, value; } heads[] = {{0, 0, 3}, {2, 2, 4}, {1, 3, 6}, {6, 2, 2}, {8, 1, 4}};
    bool passed = true;
    for (size_t index = 0; index < 2 * COUNT_OF(heads); index++) {
        rabbet_gdn_call shape = shape_of(tested, 19, 10, 21);
        shape.batch = 2;
        shape.query_heads = heads[index / 2].query;
        shape.key_heads = heads[index / 2].key;
        shape.value_heads = heads[index / 2].value;
        if (index % 2) {
            shape.query_stride = 83;
            shape.key_stride = 47;
            shape.value_stride = 131;
            shape.scale = -2.5F;
        }
        passed &= matches_reference(tested.variant, problem_create(shape));
    }
    return passed;
}

static bool test_correlated_keys_stay_accurate(subject tested) {
    static const float noises[] = {0, 0.01F, 0.3F};
    bool passed = true;
    for (size_t index = 0; index < COUNT_OF(noises); index++) {
        problem work = problem_create(shape_of(tested, 97, 64, 16));
        float *keys = data_of(&work, KEY);
        for (size_t place = work.call.key_size; place < count_of(&work, KEY); place++)
            keys[place] = keys[place % work.call.key_size] + noises[index] * keys[place];
        fill(&work, BETA, 0.9F, 1);
        fill(&work, DECAY, -0.001F, 0);
        passed &= matches_reference(tested.variant, work);
    }
    return passed;
}

static bool test_any_decay_works_down_to_minus_infinity(subject tested) {
    static const float logs[] = {0, -1e-40F, -5, -20, -80, -87.4F, -104, -1e10F, -FLT_MAX, -INFINITY};
    bool passed = true;
    for (size_t index = 0; index < 2 * COUNT_OF(logs); index++) {
        problem work = problem_create(shape_of(tested, 31, 20, 17));
        for (size_t place = 0; place < count_of(&work, DECAY); place++)
            if (index % 2 || check_random() >> 30 == 0)
                data_of(&work, DECAY)[place] = logs[index / 2];
        passed &= matches_reference(tested.variant, work);
    }
    problem work = problem_create(shape_of(tested, 61, 20, 17));
    fill(&work, DECAY, -80, 0);
    return matches_reference(tested.variant, work) && passed;
}

static bool test_error_does_not_grow_over_8192_tokens(subject tested) {
    /* Heads of a real size are slow under emulation and sanitizers. */
    size_t size = getenv("RABBET_TEST_FULL") ? 128 : 16;
    problem work = problem_create(shape_of(tested, 8192, size, size));
    fill(&work, DECAY, -0.002F, 0);
    return matches_reference(tested.variant, work);
}

/* For a batch of one. */
static void run_part(const gdn_variant *variant, rabbet_gdn_call call, size_t first, size_t tokens) {
    call.tokens = tokens;
    call.query += first * call.query_stride;
    call.key += first * call.key_stride;
    call.value += first * call.value_stride;
    call.decay += first * call.value_heads * (call.decay_per_channel ? call.key_size : 1);
    call.beta += first * call.value_heads;
    call.output += first * call.value_heads * call.value_size;
    run(variant, &call);
}

static bool test_any_split_into_calls_agrees(subject tested) {
    const size_t tokens = 29;
    bool passed = true;
    for (size_t first_part = 0; first_part <= tokens; first_part++) {
        problem work = problem_create(shape_of(tested, tokens, 18, 17));
        bool referred = run_reference(&work);
        run_part(tested.variant, work.call, 0, first_part);
        for (size_t done = first_part, part; done < tokens; done += part) {
            part = size_min(tokens - done, first_part ? 1 + check_random() % tokens : 1);
            run_part(tested.variant, work.call, done, part);
        }
        passed &= problem_finish(&work, referred && results_are_close(&work));
    }
    return passed;
}

static bool test_nan_spreads_as_in_the_reference(subject tested) {
    bool passed = true;
    for (int tensor = QUERY; tensor <= STATE; tensor++) {
        /* Within a tile, and in the last token, which is a step. */
        for (size_t token = 3; token < 25; token += 7) {
            problem work = problem_create(shape_of(tested, 25, 19, 21));
            data_of(&work, tensor)[token * count_of(&work, tensor) / 25] = NAN;
            passed &= matches_reference(tested.variant, work);
        }
    }
    return passed;
}

static bool test_zeros_stay_zeros_without_epsilon(subject tested) {
    rabbet_gdn_call shape = shape_of(tested, 13, 19, 21);
    shape.epsilon = 0;
    problem work = problem_create(shape);
    memset(data_of(&work, KEY), 0, shape.key_size * sizeof(float));
    memset(data_of(&work, QUERY) + 12 * shape.key_size, 0, shape.key_size * sizeof(float));
    return matches_reference(tested.variant, work);
}

static bool test_norms_hold_where_squares_leave_the_range(subject tested) {
    static const float sizes[] = {1e-30F, 1e-20F, 1e-18F, 1e20F};
    bool passed = true;
    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        rabbet_gdn_call shape = shape_of(tested, 13, 19, 21);
        shape.epsilon = 0;
        problem work = problem_create(shape);
        fill(&work, QUERY, -sizes[index], sizes[index]);
        fill(&work, KEY, -sizes[index], sizes[index]);
        passed &= matches_reference(tested.variant, work);
    }
    return passed;
}

/* A state that fades would otherwise linger among the denormals, where some CPUs are a hundred times slower. */
static bool test_denormals_are_flushed(subject tested) {
    bool passed = true;
    for (size_t tokens = 1; tokens <= 12; tokens += 11) {
        problem work = problem_create(shape_of(tested, tokens, 19, 21));
        fill(&work, STATE, -2 * FLT_MIN, 2 * FLT_MIN);
        fill(&work, VALUE, -FLT_MIN, FLT_MIN);
        run(tested.variant, &work.call);
        bool flushed = true;
        for (size_t index = 0; index < count_of(&work, STATE); index++)
            flushed &= fpclassify(work.call.state[index]) != FP_SUBNORMAL;
        passed &= problem_finish(&work, flushed || !KERNEL_FLOAT_MODE);
    }
    return passed;
}

static bool test_callers_float_mode_is_ignored_and_kept(subject tested) {
    problem work = problem_create(shape_of(tested, 13, 19, 21));
    data_of(&work, DECAY)[0] = -INFINITY;
    rabbet_gdn_call twin = twin_of(&work);
    run(tested.variant, &twin);
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
    float_mode before = float_mode_get();
    run(tested.variant, &work.call);
    bool kept = float_mode_get() == before;
    fesetenv(FE_DFL_ENV);
    return problem_finish(&work, kept && results_are_same(&work));
}

typedef struct task_thread {
    pthread_t thread;
    const gdn_variant *variant;
    const rabbet_gdn_call *call;
    size_t task;
} task_thread;

static void *run_task_thread(void *argument) {
    const task_thread *self = argument;
    gdn_run_task_with(self->variant, self->call, self->task);
    return NULL;
}

static bool test_threads_with_small_stacks_give_the_same_bits(subject tested) {
    task_thread threads[4];
    rabbet_gdn_call shape = shape_of(tested, 31, 33, 35);
    shape.value_heads = COUNT_OF(threads);
    problem work = problem_create(shape);
    rabbet_gdn_call twin = twin_of(&work);
    run(tested.variant, &twin);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    /* The default of musl, and the least that aarch64 allows. */
    bool passed = pthread_attr_setstacksize(&attributes, 128 << 10) == 0;
    size_t started = 0;
    while (passed && started < COUNT_OF(threads)) {
        threads[started] = (task_thread){.variant = tested.variant, .call = &work.call, .task = started};
        passed = pthread_create(&threads[started].thread, &attributes, run_task_thread, &threads[started]) == 0;
        started += passed;
    }
    while (started)
        pthread_join(threads[--started].thread, NULL);
    pthread_attr_destroy(&attributes);
    return problem_finish(&work, passed && results_are_same(&work));
}

#if HAVE_PTHREADPOOL
/* Long enough for the pool to take it in several stretches. */
static bool test_a_pool_gives_the_same_bits(void) {
    problem work = problem_create(
        (rabbet_gdn_call){.batch = 2, .tokens = 1087, .value_heads = 5, .key_size = 33, .value_size = 70});
    rabbet_gdn_call twin = twin_of(&work);
    for (size_t task = 0; task < gdn_task_count(&twin); task++)
        gdn_run_task(&twin, task);
    pthreadpool_t pool = pthreadpool_create(3);
    bool passed = pool && rabbet_gdn_run(&work.call, pool, NULL) == RABBET_OK && results_are_same(&work) &&
                  rabbet_gdn_run(&twin, NULL, NULL) == RABBET_OK &&
                  rabbet_gdn_run(&work.call, pool, NULL) == RABBET_OK &&
                  rabbet_gdn_run(NULL, pool, NULL) == RABBET_INVALID_ARGUMENT;
    pthreadpool_destroy(pool);
    return problem_finish(&work, passed && results_are_same(&work));
}
#endif

/* The state halves to (1, 2, 3, 4); the key recalls 1 of the value 5; half of the error makes (3, 2, 3, 4). */
static bool test_dispatch_gives_a_known_answer(void) {
    float state[] = {2, 4, 6, 8}, output = 0;
    rabbet_gdn_call call = {sizeof call,   .batch = 1,      .tokens = 1,    .value_heads = 1,
                            .key_size = 4, .value_size = 1, .state = state, .output = &output};
    call.query = (float[]){1, 1, 1, 2};
    call.key = (float[]){1, 0, 0, 0};
    call.value = &(float){5};
    call.decay = &(float){logf(0.5F)};
    call.beta = &(float){0.5F};
    if (gdn_prepare(&call, &call, NULL) != RABBET_OK)
        return false;
    gdn_run_task(&call, 0);
    return fabsf(output - 8) < TOLERANCE && fabsf(state[0] - 3) < TOLERANCE && fabsf(state[3] - 4) < TOLERANCE;
}

static bool is_refused(const rabbet_gdn_call *call, rabbet_status status, const char *words) {
    rabbet_gdn_call prepared;
    rabbet_error error = {0};
    if (gdn_prepare(call, &prepared, &error) == status && strstr(error.message, words) &&
        gdn_reference(call, NULL) == status)
        return true;
    printf("the message \"%s\" should have \"%s\", and status %d\n", error.message, words, (int)status);
    return false;
}

#define REFUSES(field, bad, status, words) (call = good, call.field = (bad), is_refused(&call, status, words))

static bool test_bad_arguments_are_named(void) {
    const rabbet_status invalid = RABBET_INVALID_ARGUMENT, limit = RABBET_LIMIT_EXCEEDED;
    rabbet_gdn_call call, good = {.batch = 1, .tokens = 2, .value_heads = 4, .key_size = 8, .value_size = 8};
    good = with_placeholders(good);
    return is_refused(NULL, invalid, "NULL") && REFUSES(struct_size, 0, invalid, "struct_size") &&
           REFUSES(value_heads, 0, invalid, "value_heads is 0") && REFUSES(key_size, 0, invalid, "key_size 0") &&
           REFUSES(value_size, 0, invalid, "value_size 0") && REFUSES(key_heads, 3, invalid, "key_heads is 3") &&
           REFUSES(key_heads, 8, invalid, "key_heads is 8") && REFUSES(query_heads, 6, invalid, "query_heads is 6") &&
           REFUSES(scale, NAN, invalid, "scale") && REFUSES(epsilon, -1, invalid, "epsilon") &&
           REFUSES(key_stride, 31, invalid, "key_stride is 31") && REFUSES(beta, NULL, invalid, "beta is NULL") &&
           REFUSES(state, NULL, invalid, "state is NULL") &&
           REFUSES(key_size, GDN_MAX_KEY_SIZE + 1, limit, "the limit is 2048") &&
           REFUSES(tokens, SIZE_MAX / 8, limit, "overflows") && REFUSES(value_size, SIZE_MAX, limit, "overflows");
}

static bool test_an_empty_call_needs_no_tensors(void) {
    float state = 3;
    rabbet_gdn_call call = {sizeof call, .tokens = 5, .value_heads = 1, .key_size = 1, .value_size = 1};
    if (gdn_prepare(&call, &call, NULL) != RABBET_OK || gdn_task_count(&call) ||
        gdn_reference(&call, NULL) != RABBET_OK)
        return false;
    call.batch = 1;
    call.tokens = 0;
    call.state = &state;
    if (gdn_prepare(&call, &call, NULL) != RABBET_OK || gdn_reference(&call, NULL) != RABBET_OK)
        return false;
    gdn_run_task(&call, 0);
    return state == 3;
}

static const struct {
    const char *name;
    bool (*run)(subject tested);
} tests[] = {
    {NAMED(test_ragged_sizes_stay_in_bounds)},
    {NAMED(test_long_keys_work_up_to_the_limit)},
    {NAMED(test_heads_group_both_ways_in_strided_batches)},
    {NAMED(test_correlated_keys_stay_accurate)},
    {NAMED(test_any_decay_works_down_to_minus_infinity)},
    {NAMED(test_error_does_not_grow_over_8192_tokens)},
    {NAMED(test_any_split_into_calls_agrees)},
    {NAMED(test_nan_spreads_as_in_the_reference)},
    {NAMED(test_zeros_stay_zeros_without_epsilon)},
    {NAMED(test_norms_hold_where_squares_leave_the_range)},
    {NAMED(test_denormals_are_flushed)},
    {NAMED(test_callers_float_mode_is_ignored_and_kept)},
    {NAMED(test_threads_with_small_stacks_give_the_same_bits)},
};

static void check_variant(const gdn_variant *variant, const char *remark) {
    for (size_t index = 0; index < COUNT_OF(tests); index++) {
        char name[128];
        snprintf(name, sizeof name, "%s%s", tests[index].name, remark);
        if (check_can_run(variant->isa, name))
            check_record(variant->isa, name,
                         tests[index].run((subject){variant, false}) && tests[index].run((subject){variant, true}));
    }
}

int main(void) {
    for (const gdn_variant *const *variant = gdn_variants; *variant; variant++)
        check_variant(*variant, "");
    check_variant(&gdn_wide, " at the width of AVX-512");
#if HAVE_PTHREADPOOL
    check_record(ISA_PLAIN, "test_a_pool_gives_the_same_bits", test_a_pool_gives_the_same_bits());
#endif
    check_record(ISA_PLAIN, "test_dispatch_gives_a_known_answer", test_dispatch_gives_a_known_answer());
    check_record(ISA_PLAIN, "test_bad_arguments_are_named", test_bad_arguments_are_named());
    check_record(ISA_PLAIN, "test_an_empty_call_needs_no_tensors", test_an_empty_call_needs_no_tensors());
    return check_finish();
}
