/* The linker routes rabbet's allocations through here. */
#include "endurance/allocator.h"

#include "base/arena.h"
#include "base/checked.h"

#include <errno.h>
#include <execinfo.h>
#include <jansson.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_counting;
    size_t count;
    size_t failing;
    bool lasting;
    void *calls[16];
    int call_count;
    size_t unfreed_count;
} state;
static void *unfreed[1 << 16];
static _Thread_local bool is_parsing;

static bool must_fail(void) {
    pthread_mutex_lock(&lock);
    size_t number = state.is_counting && !is_parsing ? ++state.count : 0;
    bool fails = state.failing && (number == state.failing || (state.lasting && number > state.failing));
    if (fails && number == state.failing)
        state.call_count = backtrace(state.calls, COUNT_OF(state.calls));
    pthread_mutex_unlock(&lock);
    if (fails)
        errno = ENOMEM;
    return fails;
}

static void *remember(void *memory) {
    pthread_mutex_lock(&lock);
    if (state.unfreed_count == COUNT_OF(unfreed))
        abort();
    if (memory && state.is_counting)
        unfreed[state.unfreed_count++] = memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void *forget(void *memory) {
    pthread_mutex_lock(&lock);
    size_t end = memory ? state.unfreed_count : 0;
    while (end && unfreed[end - 1] != memory)
        end--;
    if (end)
        unfreed[end - 1] = unfreed[--state.unfreed_count];
    pthread_mutex_unlock(&lock);
    return memory;
}

#define WRAP(result, name, ...)                               \
    result real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    result wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    result wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return must_fail() ? NULL : remember(real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return must_fail() ? NULL : remember(real_calloc(count, size));
}

WRAP(void *, realloc, void *memory, size_t size) {
    return must_fail() ? NULL : remember(real_realloc(forget(memory), size));
}

WRAP(char *, strdup, const char *text) {
    return must_fail() ? NULL : remember(real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t size) {
    return must_fail() ? NULL : remember(real_strndup(text, size));
}

WRAP(void, free, void *memory) {
    real_free(forget(memory));
}

static int format_text(char **out_text, const char *format, va_list arguments) {
    int size = must_fail() ? -1 : vasprintf(out_text, format, arguments);
    if (size >= 0)
        remember(*out_text);
    return size;
}

WRAP(int, asprintf, char **out_text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int size = format_text(out_text, format, arguments);
    va_end(arguments);
    return size;
}

WRAP(void *, pool_allocate, size_t size) {
    return must_fail() ? NULL : remember(real_pool_allocate(size));
}

WRAP(void, pool_free, void *memory) {
    real_pool_free(forget(memory));
}

/* Any piece may be the one that needs a new block, given a model of another size. */
WRAP(void *, arena_array, arena *memory, size_t count, size_t size) {
    return must_fail() ? NULL : real_arena_array(memory, count, size);
}

WRAP(void *, arena_copy, arena *memory, const void *bytes, size_t size) {
    return must_fail() ? NULL : real_arena_copy(memory, bytes, size);
}

WRAP(char *, arena_string, arena *memory, const char *text) {
    return must_fail() ? NULL : real_arena_string(memory, text);
}

WRAP(void *, arena_grow, arena *memory, void *array, size_t count, size_t size) {
    return (count & (count - 1)) == 0 && must_fail() ? NULL : real_arena_grow(memory, array, count, size);
}

WRAP(char *, arena_format, arena *memory, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = format_text(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return NULL;
    char *copy = real_arena_string(memory, text);
    wrap_free(text);
    return copy;
}

/* A parse fails as a whole. Jansson's lexer does not check its own allocations, which are not rabbet's to mend. */
WRAP(json_t *, json_loadb, const char *text, size_t size, size_t flags, json_error_t *problem) {
    if (must_fail())
        return NULL;
    is_parsing = true;
    json_t *json = real_json_loadb(text, size, flags, problem);
    is_parsing = false;
    return json;
}

void allocator_start(size_t failing, bool lasting) {
    json_set_alloc_funcs(wrap_malloc, wrap_free);
    state.count = state.unfreed_count = 0;
    state.call_count = 0;
    state.failing = failing;
    state.lasting = lasting;
    state.is_counting = true;
}

size_t allocator_stop(void) {
    state.is_counting = false;
    return state.count;
}

size_t allocator_unfreed(void) {
    return state.unfreed_count;
}

void allocator_print_failure(void) {
    backtrace_symbols_fd(state.calls, state.call_count, STDERR_FILENO);
}
