/* The kinds of value that a flag can take. */
#include "cli/flag_values.h"

#include "analysis/bench.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "cli/flags.h"
#include "formats/format.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

rabbet_status parse_text(const char *text, void *field, arena *memory, rabbet_error *error) {
    const char **value = field;
    *value = arena_string(memory, text);
    return *value ? RABBET_OK : fail_memory(error);
}

rabbet_status parse_precision(const char *text, void *field, arena *memory, rabbet_error *error) {
    static const char *const spellings[][3] = {
        {"f32", "fp32", "float32"}, {"f16", "fp16", "float16"}, {"bf16", "bf16", "bfloat16"}, {"int8", "i8", "int8"}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        for (size_t j = 0; j < COUNT_OF(spellings[i]); j++)
            if (strcasecmp(text, spellings[i][j]) == 0)
                return parse_text(spellings[i][0], field, memory, error);
    return fail(error, RABBET_INVALID_ARGUMENT, "expected f32, f16, bf16 or int8");
}

rabbet_status parse_sandbox(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    static const char *const names[] = {
        [RABBET_SANDBOX_BEST] = "best", [RABBET_SANDBOX_FULL] = "full", [RABBET_SANDBOX_OFF] = "off"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *(rabbet_sandbox *)field = (rabbet_sandbox)i;
        if (strcmp(text, names[i]) == 0)
            return RABBET_OK;
    }
    return fail(error, RABBET_INVALID_ARGUMENT, "expected best, full or off");
}

static rabbet_status parse_either(const char *text, const char *off, const char *on, bool *field, rabbet_error *error) {
    *field = strcmp(text, on) == 0;
    return *field || strcmp(text, off) == 0 ? RABBET_OK
                                            : fail(error, RABBET_INVALID_ARGUMENT, "expected %s or %s", off, on);
}

rabbet_status parse_decay(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    return parse_either(text, "log", "multiplier", field, error);
}

rabbet_status parse_state_order(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    return parse_either(text, "key-value", "value-key", field, error);
}

/* Returns where the digits end, or NULL. */
static const char *scan_count(const char *text, uint64_t *out_value) {
    char *end;
    errno = 0;
    *out_value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

rabbet_status parse_count(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    const char *end = scan_count(text, field);
    return end && !*end ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "expected a whole number");
}

rabbet_status parse_positive_count(const char *text, void *field, arena *memory, rabbet_error *error) {
    TRY(parse_count(text, field, memory, error));
    return *(uint64_t *)field ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "expected at least 1");
}

static rabbet_status parse_count_up_to(const char *text, uint64_t *value, uint64_t most, rabbet_error *error) {
    TRY(parse_count(text, value, NULL, error));
    return *value <= most ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "it is over the limit of %" PRIu64, most);
}

rabbet_status parse_threads(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    return parse_count_up_to(text, field, LIMIT_THREADS, error);
}

rabbet_status parse_runs(const char *text, void *field, arena *memory, rabbet_error *error) {
    TRY(parse_positive_count(text, field, memory, error));
    return parse_count_up_to(text, field, BENCH_MOST_RUNS, error);
}

rabbet_status parse_steps(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    uint64_t steps;
    TRY(parse_count_up_to(text, &steps, UINT32_MAX, error));
    *(double *)field = (double)steps;
    return RABBET_OK;
}

rabbet_status parse_format(const char *text, void *field, arena *memory, rabbet_error *error) {
    const model_format *unused;
    TRY(format_require(text, &unused, error));
    return parse_text(text, field, memory, error);
}

rabbet_status parse_number(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    char *end;
    double value = *(double *)field = strtod(text, &end);
    return !*end && isfinite(value) && value >= 0
               ? RABBET_OK
               : fail(error, RABBET_INVALID_ARGUMENT, "expected a number that is not negative, such as 0.5");
}

rabbet_status parse_positive_number(const char *text, void *field, arena *memory, rabbet_error *error) {
    TRY(parse_number(text, field, memory, error));
    return *(double *)field > 0 ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "expected more than 0");
}

rabbet_status parse_size(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    uint64_t *bytes = field;
    return text_to_size(text, bytes) && *bytes
               ? RABBET_OK
               : fail(error, RABBET_INVALID_ARGUMENT, "expected a size such as 512M or 2G");
}

rabbet_status parse_room(const char *text, void *field, arena *memory, rabbet_error *error) {
    uint64_t bytes;
    return parse_size(text_to_size(text, &bytes) && !bytes ? "1" : text, field, memory, error);
}

rabbet_status parse_list_item(const char *text, void *field, arena *memory, rabbet_error *error) {
    text_list *list = field;
    list->items = arena_grow(memory, list->items, list->count, sizeof *list->items);
    return list->items ? parse_text(text, &list->items[list->count++], memory, error) : fail_memory(error);
}

rabbet_status parse_pair(const char *text, void *field, arena *memory, rabbet_error *error) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return fail(error, RABBET_INVALID_ARGUMENT, "expected a name, '=' and a value");
    pair_list *list = field;
    const char *key = arena_format(memory, "%.*s", (int)(equals - text), text);
    list->items = arena_grow(memory, list->items, list->count, sizeof *list->items);
    if (!key || !list->items)
        return fail_memory(error);
    list->items[list->count++] = (rabbet_option){key, equals + 1};
    return RABBET_OK;
}

/* Takes 1x128, and 1,128 or [1, 128] as other tools print them. */
static bool scan_sizes(const char *text, int64_t *shape, size_t *out_rank) {
    *out_rank = 0;
    for (text += strspn(text, "[( "); *text && !strchr("])", *text); text += strspn(text, " ")) {
        uint64_t size;
        text = scan_count(text, &size);
        if (!text || size > INT64_MAX || *out_rank == RABBET_MAX_RANK)
            return false;
        shape[(*out_rank)++] = (int64_t)size;
        text += strspn(text, " ");
        if (*text && strchr("xX,", *text) && !*++text)
            return false;
    }
    return *out_rank && strlen(text) <= 1;
}

rabbet_status parse_shape(const char *text, void *field, arena *memory, rabbet_error *error) {
    const char *equals = strrchr(text, '=');
    int64_t shape[RABBET_MAX_RANK];
    size_t rank;
    if (!equals || equals == text || !scan_sizes(equals + 1, shape, &rank))
        return fail(error, RABBET_INVALID_ARGUMENT, "expected an input's name and its sizes, such as input_ids=1x128");
    shape_list *list = field;
    rabbet_fixed_shape fixed = {arena_format(memory, "%.*s", (int)(equals - text), text), rank,
                                arena_copy(memory, shape, rank * sizeof *shape)};
    list->items = arena_grow(memory, list->items, list->count, sizeof *list->items);
    if (!fixed.name || !fixed.shape || !list->items)
        return fail_memory(error);
    list->items[list->count++] = fixed;
    return RABBET_OK;
}

rabbet_status parse_signed_number(const char *text, void *field, arena *memory, rabbet_error *error) {
    bool negative = text[0] == '-';
    if (parse_number(text + negative, field, memory, error) != RABBET_OK || *(double *)field > FLT_MAX)
        return fail(error, RABBET_INVALID_ARGUMENT, "it must be a number, such as 0.5 or -1");
    *(double *)field *= negative ? -1 : 1;
    return RABBET_OK;
}

rabbet_status parse_goal(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    return parse_either(text, "latency", "startup", field, error);
}

rabbet_status parse_numbers(const char *text, void *field, arena *memory, rabbet_error *error) {
    number_list *list = field;
    char *rest = arena_string(memory, text);
    *list = (number_list){arena_array(memory, strlen(text) + 1, sizeof(double)), 0};
    if (!rest || !list->items)
        return fail_memory(error);
    for (const char *item; (item = strsep(&rest, ","));)
        TRY(parse_signed_number(item, &list->items[list->count++], memory, error));
    return RABBET_OK;
}

rabbet_status parse_divisors(const char *text, void *field, arena *memory, rabbet_error *error) {
    const number_list *list = field;
    TRY(parse_numbers(text, field, memory, error));
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == 0)
            return fail(error, RABBET_INVALID_ARGUMENT, "expected numbers that are not 0");
    return RABBET_OK;
}

rabbet_status parse_layout(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    *(const char **)field = strcasecmp(text, "nchw") == 0 ? "nchw" : strcasecmp(text, "nhwc") == 0 ? "nhwc" : NULL;
    return *(const char **)field ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "it must be nchw or nhwc");
}

rabbet_status parse_preprocessing(const char *text, void *field, arena *memory, rabbet_error *error) {
    (void)memory;
    *(bool *)field = strcasecmp(text, "imagenet") == 0;
    return *(bool *)field
               ? RABBET_OK
               : fail(error, RABBET_INVALID_ARGUMENT, "it must be imagenet; for others, give --mean and --std");
}

rabbet_status parse_sample_rate(const char *text, void *field, arena *memory, rabbet_error *error) {
    TRY(parse_positive_count(text, field, memory, error));
    return *(uint64_t *)field >= 100 && *(uint64_t *)field <= 10000000
               ? RABBET_OK
               : fail(error, RABBET_INVALID_ARGUMENT, "expected hertz, such as 16000");
}

rabbet_status parse_fraction(const char *text, void *field, arena *memory, rabbet_error *error) {
    TRY(parse_number(text, field, memory, error));
    return *(double *)field <= 1 ? RABBET_OK : fail(error, RABBET_INVALID_ARGUMENT, "it must be from 0 to 1");
}
