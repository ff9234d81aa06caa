/* The kinds of value that a flag can take. */
#ifndef RABBET_TOOLS_CLI_FLAG_VALUES_H
#define RABBET_TOOLS_CLI_FLAG_VALUES_H

#include "base/arena.h"
#include "rabbet/error.h"

typedef rabbet_status value_parser(const char *text, void *field, arena *memory, rabbet_error *error);

/* Into a string. */
value_parser parse_text, parse_precision;
/* Into a bool, which is false for ONNX's convention. */
value_parser parse_decay, parse_state_order;
/* Into a bool, which is false for latency. */
value_parser parse_goal;
/* Into a number_list. */
value_parser parse_numbers;
/* Into a uint64_t. */
value_parser parse_count, parse_positive_count, parse_size;
/* A size that may be 0. That becomes 1, which holds nothing either, since 0 stands for the default. */
value_parser parse_room;
/* Into a double, which is finite and not negative. */
value_parser parse_number, parse_positive_number;
/* Into a double from 0 to 1. */
value_parser parse_fraction;
/* Into a double that a float can hold. */
value_parser parse_signed_number;
/* Into a text_list, a pair_list, a shape_list and a rabbet_sandbox. */
value_parser parse_list_item, parse_pair, parse_shape, parse_sandbox;

/** As parse_numbers, but none is 0. */
value_parser parse_divisors;
value_parser parse_threads, parse_runs, parse_steps, parse_format;
value_parser parse_layout, parse_preprocessing, parse_sample_rate;

#endif
