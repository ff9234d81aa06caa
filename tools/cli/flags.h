/* The command line, parsed. */
#ifndef RABBET_TOOLS_CLI_FLAGS_H
#define RABBET_TOOLS_CLI_FLAGS_H

#include "base/arena.h"
#include "rabbet/model.h"

#include <math.h>

typedef enum flag_group {
    FLAGS_OUTPUT = 1 << 0,
    FLAGS_BACKENDS = 1 << 1,
    FLAGS_OPEN = 1 << 2,
    FLAGS_INPUTS = 1 << 3,
    FLAGS_RUN = 1 << 4,
    FLAGS_BENCH = 1 << 5,
    FLAGS_VERIFY = 1 << 6,
    FLAGS_GDN = 1 << 7,
    FLAGS_INSPECT = 1 << 8,
    FLAGS_DEVICES = 1 << 9,
    /** What verify and tune share. */
    FLAGS_CHECK = 1 << 10,
    FLAGS_TUNE = 1 << 11,
    FLAGS_TRACE = 1 << 12,
    FLAGS_CACHE = 1 << 13,
    /** What generate and tokenize share. */
    FLAGS_PROMPT = 1 << 14,
    FLAGS_GENERATE = 1 << 15,
} flag_group;

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

typedef struct pair_list {
    rabbet_option *items;
    size_t count;
} pair_list;

typedef struct number_list {
    double *items;
    size_t count;
} number_list;

typedef struct shape_list {
    rabbet_fixed_shape *items;
    size_t count;
} shape_list;

/** A number that was not given is NAN, or has the default that its help states. */
typedef struct flags {
    arena memory;
    text_list operands;
    /** For each operand, how many times --input came before it. */
    size_t *inputs_before;
    /** The names of the flags. */
    text_list given;
    bool help;
    bool json;
    bool verbose;
    text_list backend_libraries;
    const char *self_test;

    const char *backend;
    const char *device;
    bool require_device;
    const char *entry;
    const char *format;
    const char *precision;
    uint64_t threads;
    bool spin;
    pair_list vendor_options;
    shape_list shapes;
    bool no_optimize;
    bool retry_compile;
    bool no_rewrite;
    bool no_check;
    bool last_token;
    bool prewarm;
    const char *lora;
    double lora_scale;
    const char *lora_slots;
    const char *lora_map;
    bool merge_lora;
    const char *cache_dir;
    uint64_t cache_max_size;
    uint64_t max_size;
    bool no_cache;
    rabbet_sandbox sandbox;
    double compile_timeout;
    uint64_t compile_memory;
    uint64_t compile_output;

    text_list inputs;
    const char *data_dir;
    pair_list state_pairs;
    uint64_t max_length;
    uint64_t seed;
    const char *output_dir;
    const char *output;
    const char *output_wav;
    const char *labels;
    uint64_t top;
    uint64_t sample_rate;
    const char *layout;
    number_list mean;
    number_list std;
    bool preprocesses_as_imagenet;
    bool bgr;
    bool random;
    bool no_state;

    text_list texts;
    const char *prompt;
    const char *prompt_file;
    const char *system;
    const char *messages_file;
    const char *template_file;
    pair_list template_variables;
    bool raw;
    bool layers;
    bool keep_special;
    const char *prompt_cache;
    uint64_t max_tokens;
    uint64_t top_k;
    double temperature;
    double top_p;
    double min_p;
    double repeat_penalty;
    text_list stops;

    /* These are zero when not given. */
    bool decay_is_multiplier;
    bool state_is_transposed;
    bool per_head_decay;
    uint64_t heads;
    uint64_t head_size;
    uint64_t tokens;
    double scale;
    double max_error;
    const char *make_data;

    uint64_t prefill;
    uint64_t decode;
    uint64_t warmup;
    uint64_t runs;
    double seconds;

    double atol;
    double rtol;
    double min_cosine;
    double steps;
    double run_timeout;
    const char *samples_dir;

    const char *against;
    const char *against_model;
    const char *against_layout;
    number_list against_mean;
    number_list against_std;
    pair_list output_map;
    const char *repro_dir;
    bool locate;

    bool goal_is_startup;
    bool allow_lower_precision;
    bool allow_fixed_shapes;
    bool store_generated;

    bool profile;
    const char *trace;
    text_list watch;
} flags;

/** Any failure is wrong usage. `groups` are the flags that the command takes. */
rabbet_status flags_parse(flags *parsed, unsigned groups, int count, char **arguments, rabbet_error *error);

/** The name of the first flag that was given and is in none of `groups`, or NULL. */
const char *flags_find_other(const flags *parsed, unsigned groups);

bool flags_has(const flags *parsed, const char *name);

/** NULL for a number that was not given. */
static inline const double *if_given(const double *number) {
    return isnan(*number) ? NULL : number;
}

/** Such a mean or std is meant for pixels from 0 to 255. */
bool numbers_pass_one(number_list list);

void flags_print_help(unsigned groups);

#endif
