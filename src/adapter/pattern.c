/* PEFT's patterns, on PCRE2, whose syntax is nearly Python's. */
#include "adapter/pattern.h"

#include "base/arena.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    LIMIT_MATCH_STEPS = 1 << 20,
    LIMIT_MATCH_KIB = 16 << 10
};

struct module_pattern {
    arena memory;
    const char *text;
    size_t steps;
    pcre2_code *code;
    pcre2_match_context *limits;
};

static int count_step(pcre2_callout_block *place, void *user) {
    (void)place;
    module_pattern *pattern = user;
    return ++pattern->steps > LIMIT_MATCH_STEPS ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static rabbet_status compile(module_pattern *pattern, rabbet_error *error) {
    /* Both dialects accept these, and mean different things by them. */
    if (strstr(pattern->text, "{,") || strstr(pattern->text, "[[:"))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "the pattern '%.200s' is not valid: write {0,n} for {,n}, and ranges for [[:classes:]]",
                    pattern->text);
    /* The groups capture because PEFT's do, which settles the numbers of any back references. */
    const char *whole = arena_format(&pattern->memory, "(.*\\.)?(%s)$", pattern->text);
    pattern->limits = pcre2_match_context_create(NULL);
    if (!whole || !pattern->limits)
        return fail_memory(error);
    pcre2_set_callout(pattern->limits, count_step, pattern);
    pcre2_set_heap_limit(pattern->limits, LIMIT_MATCH_KIB);
    int problem;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED,
                                  PCRE2_ANCHORED | PCRE2_UTF | PCRE2_UCP | PCRE2_AUTO_CALLOUT, &problem, &offset, NULL);
    if (pattern->code)
        return RABBET_OK;
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(problem, reason, sizeof reason);
    return fail(error, RABBET_INVALID_ARGUMENT, "the pattern '%.200s' is not valid: %s", pattern->text, reason);
}

rabbet_status module_pattern_create(const char *text, module_pattern **out_pattern, rabbet_error *error) {
    *out_pattern = NULL;
    module_pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern)
        return fail_memory(error);
    pattern->text = arena_string(&pattern->memory, text);
    rabbet_status status = pattern->text ? compile(pattern, error) : fail_memory(error);
    if (status == RABBET_OK)
        *out_pattern = pattern;
    else
        module_pattern_destroy(pattern);
    return status;
}

void module_pattern_destroy(module_pattern *pattern) {
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    pcre2_match_context_free(pattern->limits);
    arena_free(&pattern->memory);
    free(pattern);
}

rabbet_status module_pattern_match(module_pattern *pattern, const char *path, bool *out_matches, rabbet_error *error) {
    pattern->steps = 1;
    *out_matches = false;
    /* It keeps the memory that backtracking took, so it does not outlive the match. */
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match)
        return fail_memory(error);
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)path, PCRE2_ZERO_TERMINATED, 0, 0, match, pattern->limits);
    pcre2_match_data_free(match);
    *out_matches = result >= 0;
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
        return RABBET_OK;
    PCRE2_UCHAR reason[256];
    pcre2_get_error_message(result, reason, sizeof reason);
    return fail(error, RABBET_LIMIT_EXCEEDED, "the pattern '%.200s' cannot be matched against '%.200s': %s",
                pattern->text, path, reason);
}

size_t module_pattern_steps(const module_pattern *pattern) {
    return pattern->steps;
}
