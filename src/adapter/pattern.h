/* PEFT's patterns for the names of modules, which are Python's regular expressions. */
#ifndef RABBET_ADAPTER_PATTERN_H
#define RABBET_ADAPTER_PATTERN_H

#include "rabbet/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct module_pattern module_pattern;

/** RABBET_INVALID_ARGUMENT quotes the pattern and says what is wrong with it. */
rabbet_status module_pattern_create(const char *text, module_pattern **out_pattern, rabbet_error *error);
void module_pattern_destroy(module_pattern *pattern);

/** Whether it matches the whole path, or all that follows one of its dots. It fails if that takes too much work. */
rabbet_status module_pattern_match(module_pattern *pattern, const char *path, bool *out_matches, rabbet_error *error);

/** The steps that the latest match took, for a caller that bounds the work of many. */
size_t module_pattern_steps(const module_pattern *pattern);

#endif
