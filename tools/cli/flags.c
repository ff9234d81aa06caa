/* One table parses the flags and writes their help. Flags cannot be abbreviated, so a new one breaks no script. */
#include "cli/flags.h"

#include "base/checked.h"
#include "base/error.h"
#include "cli/flag_values.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct flag {
    const char *name;
    /** NULL for a switch. */
    const char *placeholder;
    value_parser *parse;
    size_t offset;
    flag_group group;
    const char *help;
} flag;

#define AT(field) offsetof(flags, field)
static const flag all_flags[] = {
    {"prompt", "TEXT", parse_text, AT(prompt), FLAGS_PROMPT,
     "the text, or for a chat a user's message; - is standard input"},
    {"prompt-file", "FILE", parse_text, AT(prompt_file), FLAGS_PROMPT, "the same from a file"},
    {"system", "TEXT", parse_text, AT(system), FLAGS_PROMPT, "a system message"},
    {"messages", "FILE", parse_text, AT(messages_file), FLAGS_PROMPT, "a JSON list of {role, content}"},
    {"raw", NULL, NULL, AT(raw), FLAGS_PROMPT, "use no chat template"},
    {"template", "FILE", parse_text, AT(template_file), FLAGS_PROMPT, "a chat template in place of the model's"},
    {"template-var", "NAME=JSON", parse_pair, AT(template_variables), FLAGS_PROMPT,
     "a variable for the template, such as tools"},
    {"max-tokens", "N", parse_positive_count, AT(max_tokens), FLAGS_GENERATE,
     "the most in a reply (default: until the context is full)"},
    {"temperature", "X", parse_number, AT(temperature), FLAGS_GENERATE,
     "0 is greedy; this and the next four default to the model's configs"},
    {"top-k", "N", parse_count, AT(top_k), FLAGS_GENERATE, "sample from the N likeliest tokens; 0 for all"},
    {"top-p", "X", parse_fraction, AT(top_p), FLAGS_GENERATE,
     "sample from the likeliest tokens that make up this share"},
    {"min-p", "X", parse_fraction, AT(min_p), FLAGS_GENERATE,
     "leave out tokens below this share of the likeliest one's chance"},
    {"repeat-penalty", "X", parse_positive_number, AT(repeat_penalty), FLAGS_GENERATE,
     "above 1, makes earlier tokens less likely"},
    {"stop", "TEXT", parse_list_item, AT(stops), FLAGS_GENERATE, "end the reply before this"},
    {"keep-special", NULL, NULL, AT(keep_special), FLAGS_GENERATE, "show special tokens, such as those of tool calls"},
    {"prompt-cache", "FILE", parse_text, AT(prompt_cache), FLAGS_GENERATE,
     "keep what the model has read of --system and --messages"},

    {"input", "[NAME=]FILE", parse_list_item, AT(inputs), FLAGS_INPUTS,
     ".npy, .pb, an image, a sound, text, raw bytes, or such as [[1,2,3]]; run takes several, or a folder"},
    {"text", "TEXT", parse_list_item, AT(texts), FLAGS_INPUTS,
     "fill input_ids and its companions; repeat it for a batch"},
    {"data", "DIR", parse_text, AT(data_dir), FLAGS_INPUTS, "input_N.pb and output_N.pb, or NAME.npy"},
    {"random", NULL, NULL, AT(random), FLAGS_INPUTS, "fill the inputs that are missing"},
    {"seed", "N", parse_count, AT(seed), FLAGS_INPUTS | FLAGS_GDN | FLAGS_GENERATE,
     "for random inputs (default 0), or for sampling"},
    {"layout", "nchw|nhwc", parse_layout, AT(layout), FLAGS_INPUTS, "of the model's images (default: by their shape)"},
    {"bgr", NULL, NULL, AT(bgr), FLAGS_INPUTS, "the model takes blue first, as OpenCV reads images"},
    {"mean", "X[,X...]", parse_numbers, AT(mean), FLAGS_INPUTS, "the model takes (pixel - mean) / std"},
    {"std", "X[,X...]", parse_divisors, AT(std), FLAGS_INPUTS, "1 over the scale (default for floats: 255)"},
    {"preprocess", "imagenet", parse_preprocessing, AT(preprocesses_as_imagenet), FLAGS_INPUTS,
     "crop the middle, and use ImageNet's mean and std"},
    {"sample-rate", "HZ", parse_sample_rate, AT(sample_rate), FLAGS_INPUTS,
     "of the model's sounds (default: the file's)"},
    {"state", "OUTPUT=INPUT", parse_pair, AT(state_pairs), FLAGS_INPUTS, "feed an output back to an input"},
    {"no-state", NULL, NULL, AT(no_state), FLAGS_INPUTS, "do not look for the usual pairs of state"},
    {"max-length", "N", parse_positive_count, AT(max_length), FLAGS_INPUTS | FLAGS_GENERATE,
     "the most tokens that a decoder takes"},
    {"output-dir", "DIR", parse_text, AT(output_dir), FLAGS_RUN, "write each output as NAME.npy"},
    {"top", "N", parse_positive_count, AT(top), FLAGS_RUN, "show the classes with the highest scores"},
    {"labels", "FILE", parse_text, AT(labels), FLAGS_RUN, "their names: one a line, or JSON"},
    {"output-wav", "FILE", parse_text, AT(output_wav), FLAGS_RUN, "write an output as a sound"},
    {"output", "NAME", parse_text, AT(output), FLAGS_RUN | FLAGS_BENCH,
     "the one for --top and --output-wav (default: the first), or the only one that bench asks for"},
    {"prefill", "N", parse_count, AT(prefill), FLAGS_BENCH, "time a decoder reading a prompt of N tokens"},
    {"decode", "N", parse_count, AT(decode), FLAGS_BENCH, "time a decoder taking N more, one at a time"},
    {"warmup", "N", parse_count, AT(warmup), FLAGS_BENCH,
     "untimed runs after the first (default 2), or rounds of a decoder (1)"},
    {"runs", "N", parse_runs, AT(runs), FLAGS_BENCH | FLAGS_GDN, "stop after this many timed runs"},
    {"seconds", "S", parse_positive_number, AT(seconds), FLAGS_BENCH,
     "stop after this long (default 2, without --runs)"},
    {"profile", NULL, NULL, AT(profile), FLAGS_BENCH,
     "list the costliest operators and types; the vendor's profiler slows the runs"},
    {"trace", "FILE", parse_text, AT(trace), FLAGS_TRACE, "write a Chrome trace, which Perfetto opens"},
    {"watch", "NAME", parse_list_item, AT(watch), FLAGS_RUN | FLAGS_VERIFY,
     "make an output of an ONNX model's inner tensor"},

    {"samples", "DIR", parse_text, AT(samples_dir), FLAGS_CHECK,
     "a data folder, or a file for one input, for each sample"},
    {"atol", "X", parse_number, AT(atol), FLAGS_CHECK, "absolute tolerance (default: rtol times a typical value)"},
    {"rtol", "X", parse_number, AT(rtol), FLAGS_CHECK, "relative tolerance (default 1e-3 in f32)"},
    {"min-cosine", "X", parse_number, AT(min_cosine), FLAGS_CHECK, "demand this cosine; alone, it is the whole test"},
    {"steps", "N", parse_steps, AT(steps), FLAGS_CHECK, "tolerance of quantised outputs (default 1)"},
    {"run-timeout", "SECONDS", parse_positive_number, AT(run_timeout), FLAGS_CHECK,
     "a run that takes longer has hung (default 60)"},
    {"against", "BACKEND", parse_text, AT(against), FLAGS_VERIFY,
     "a backend, or reference (default without expected outputs)"},
    {"locate", NULL, NULL, AT(locate), FLAGS_VERIFY, "name the first node that differs, or where error grows"},
    {"save-repro", "DIR", parse_text, AT(repro_dir), FLAGS_VERIFY,
     "write that part and its data, in ONNX's test layout"},
    {"against-model", "FILE", parse_text, AT(against_model), FLAGS_VERIFY,
     "compare with another model, such as this one's source"},
    {"against-layout", "nchw|nhwc", parse_layout, AT(against_layout), FLAGS_VERIFY, "--layout for the other model"},
    {"against-mean", "X[,X...]", parse_numbers, AT(against_mean), FLAGS_VERIFY, "such as 123.675,116.28,103.53"},
    {"against-std", "X[,X...]", parse_divisors, AT(against_std), FLAGS_VERIFY, "such as 255"},
    {"map", "OUTPUT=OTHER", parse_pair, AT(output_map), FLAGS_VERIFY,
     "compare an output with this one of the other model"},
    {"goal", "GOAL", parse_goal, AT(goal_is_startup), FLAGS_TUNE,
     "latency (default), or startup: a warm open and a first run"},
    {"budget", "SECONDS", parse_positive_number, AT(seconds), FLAGS_TUNE, "the time to spend (default 30)"},
    {"allow-lower-precision", NULL, NULL, AT(allow_lower_precision), FLAGS_TUNE, "also try f16 and bf16"},
    {"allow-fixed-shapes", NULL, NULL, AT(allow_fixed_shapes), FLAGS_TUNE,
     "let the choice take only the samples' shapes"},
    {"store", NULL, NULL, AT(store_generated), FLAGS_TUNE, "store a choice that only generated inputs have checked"},

    {"heads", "H", parse_positive_count, AT(heads), FLAGS_GDN, "how many the data has (16 for --make-data)"},
    {"head-size", "N", parse_positive_count, AT(head_size), FLAGS_GDN, "of keys and values (default 128)"},
    {"tokens", "N", parse_positive_count, AT(tokens), FLAGS_GDN,
     "default: as many as the files hold; 64 for --make-data"},
    {"decay", "FORM", parse_decay, AT(decay_is_multiplier), FLAGS_GDN, "in the files: log (default) or multiplier"},
    {"state-order", "ORDER", parse_state_order, AT(state_is_transposed), FLAGS_GDN,
     "in the files: key-value (default) or value-key"},
    {"scale", "X", parse_positive_number, AT(scale), FLAGS_GDN, "of the expected output (default 1 / sqrt(head size))"},
    {"max-error", "X", parse_positive_number, AT(max_error), FLAGS_GDN,
     "the bound on each token's relative error (default 0.05)"},
    {"make-data", "DIR", parse_text, AT(make_data), FLAGS_GDN, "write random inputs and the reference's results"},
    {"per-head-decay", NULL, NULL, AT(per_head_decay), FLAGS_GDN, "have --make-data write one decay for each head"},
    {"backend", "NAME", parse_text, AT(backend), FLAGS_OPEN, "one that 'rabbet devices' lists, or auto (default)"},
    {"device", "NAME", parse_text, AT(device), FLAGS_OPEN, "cpu (default), gpu, npu or a vendor's own name"},
    {"require-device", NULL, NULL, AT(require_device), FLAGS_OPEN, "fail if part of the graph is left to the CPU"},
    {"layers", NULL, NULL, AT(layers), FLAGS_INSPECT,
     "list the layers that run on rabbet's own kernels, and why others do not"},
    {"entry", "NAME", parse_text, AT(entry), FLAGS_OPEN | FLAGS_INSPECT, "a signature, method or function"},
    {"format", "NAME", parse_format, AT(format), FLAGS_OPEN, "openvino-blob or coreml-blob; others are recognised"},
    {"threads", "N", parse_threads, AT(threads), FLAGS_OPEN | FLAGS_GDN, "default: one for each core"},
    {"spin", NULL, NULL, AT(spin), FLAGS_OPEN, "let idle threads spin between runs"},
    {"precision", "NAME", parse_precision, AT(precision), FLAGS_OPEN, "f32 (default), f16, bf16 or int8"},
    {"option", "KEY=VALUE", parse_pair, AT(vendor_options), FLAGS_OPEN, "a setting for the vendor's runtime"},
    {"shape", "NAME=1x128", parse_shape, AT(shapes), FLAGS_OPEN, "fix an input's dynamic shape"},
    {"no-optimize", NULL, NULL, AT(no_optimize), FLAGS_OPEN, "turn the vendor's optimiser off"},
    {"no-rewrite", NULL, NULL, AT(no_rewrite), FLAGS_OPEN, "skip rabbet's own speed passes"},
    {"no-check", NULL, NULL, AT(no_check), FLAGS_OPEN, "skip the check of a compile"},
    {"last-token", NULL, NULL, AT(last_token), FLAGS_OPEN, "give a decoder's logits for the last position only"},
    {"prewarm", NULL, NULL, AT(prewarm), FLAGS_OPEN, "run once on zeros while opening"},
    {"lora", "PATH", parse_text, AT(lora), FLAGS_OPEN | FLAGS_INSPECT, "an adapter: PEFT's folder, or a file"},
    {"lora-scale", "X", parse_signed_number, AT(lora_scale), FLAGS_OPEN | FLAGS_INSPECT,
     "multiplies its scale; the whole scale, if it has no config"},
    {"lora-slots", "PATTERN", parse_text, AT(lora_slots), FLAGS_OPEN,
     "room for later adapters: all-linear, or such as 'q_proj|v_proj'"},
    {"lora-map", "FILE", parse_text, AT(lora_map), FLAGS_OPEN | FLAGS_INSPECT,
     "JSON that gives the node of each module, where names were lost"},
    {"merge-lora", NULL, NULL, AT(merge_lora), FLAGS_OPEN, "fold the adapter into the weights"},
    {"cache-dir", "DIR", parse_text, AT(cache_dir), FLAGS_OPEN | FLAGS_CACHE,
     "default: RABBET_CACHE_DIR, else ~/.cache/rabbet"},
    {"cache-max-size", "SIZE", parse_room, AT(cache_max_size), FLAGS_OPEN | FLAGS_CACHE,
     "default: RABBET_CACHE_MAX_SIZE, else 10G"},
    {"max-size", "SIZE", parse_room, AT(max_size), FLAGS_CACHE, "what prune leaves (default: the cache's limit)"},
    {"no-cache", NULL, NULL, AT(no_cache), FLAGS_OPEN | FLAGS_GDN | FLAGS_DEVICES, "compile afresh, and keep nothing"},
    {"sandbox", "MODE", parse_sandbox, AT(sandbox), FLAGS_OPEN,
     "best (default), full to demand all of it, off to compile in-process"},
    {"retry-compile", NULL, NULL, AT(retry_compile), FLAGS_OPEN, "compile again what crashed or was refused before"},
    {"compile-timeout", "SECONDS", parse_positive_number, AT(compile_timeout), FLAGS_OPEN,
     "the worker's time limit (default 600)"},
    {"compile-memory", "SIZE", parse_size, AT(compile_memory), FLAGS_OPEN,
     "the worker's memory limit, such as 512M or 2G"},
    {"compile-output", "SIZE", parse_size, AT(compile_output), FLAGS_OPEN, "the most that the worker may write"},
    {"self-test", "MODEL", parse_text, AT(self_test), FLAGS_DEVICES,
     "check a device with this model, and print a report"},
    {"backend-library", "FILE", parse_list_item, AT(backend_libraries), FLAGS_BACKENDS, "add an outside backend"},
    {"json", NULL, NULL, AT(json), FLAGS_OUTPUT, "print one JSON object"},
    {"verbose", NULL, NULL, AT(verbose), FLAGS_OUTPUT, "log each stage and its time"},
    {"help", NULL, NULL, AT(help), FLAGS_OUTPUT, "print this"},
};

static const flag *find_flag(const char *name, size_t length) {
    for (size_t i = 0; i < COUNT_OF(all_flags); i++)
        if (strlen(all_flags[i].name) == length && strncmp(all_flags[i].name, name, length) == 0)
            return &all_flags[i];
    return NULL;
}

/* Moves `at` past the flag and its value. */
static rabbet_status parse_flag(flags *parsed, unsigned groups, char ***at, char **end, rabbet_error *error) {
    const char *argument = *(*at)++;
    const char *name = strcmp(argument, "-h") == 0 ? "help" : argument[1] == '-' ? argument + 2 : "";
    size_t length = strcspn(name, "=");
    const flag *found = find_flag(name, length);
    if (!found)
        return fail(error, RABBET_INVALID_ARGUMENT, "there is no flag '%s'", argument);
    if (!(found->group & groups))
        return fail(error, RABBET_INVALID_ARGUMENT, "this command does not take --%s", found->name);
    TRY(parse_list_item(found->name, &parsed->given, &parsed->memory, error));
    void *field = (char *)parsed + found->offset;
    const char *value = name[length] ? name + length + 1 : NULL;
    if (!found->placeholder) {
        *(bool *)field = true;
        return value ? fail(error, RABBET_INVALID_ARGUMENT, "--%s takes no value", found->name) : RABBET_OK;
    }
    if (!value && *at < end && strncmp(**at, "--", 2) != 0)
        value = *(*at)++;
    if (!value || !value[0])
        return fail(error, RABBET_INVALID_ARGUMENT, "--%s needs %s", found->name, found->placeholder);
    rabbet_status status = found->parse(value, field, &parsed->memory, error);
    return status == RABBET_OK ? status : fail_within(error, status, "--%s %s", found->name, value);
}

bool numbers_pass_one(number_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (fabs(list.items[i]) > 1)
            return true;
    return false;
}

/* In the unit of the numbers that were given. */
static rabbet_status add_imagenet_numbers(flags *parsed, rabbet_error *error) {
    bool for_bytes = numbers_pass_one(parsed->mean) || numbers_pass_one(parsed->std) ||
                     numbers_pass_one(parsed->against_mean) || numbers_pass_one(parsed->against_std);
    const char *mean = for_bytes ? "123.675,116.28,103.53" : "0.485,0.456,0.406";
    const char *std = for_bytes ? "58.395,57.12,57.375" : "0.229,0.224,0.225";
    number_list *lists[] = {&parsed->mean, &parsed->std};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (lists[i]->count)
            continue;
        TRY(parse_numbers(i ? std : mean, lists[i], &parsed->memory, error));
        double *channels = lists[i]->items;
        double red = channels[0];
        channels[0] = parsed->bgr ? channels[2] : red;
        channels[2] = parsed->bgr ? red : channels[2];
    }
    return RABBET_OK;
}

static rabbet_status add_operand(flags *parsed, const char *text, rabbet_error *error) {
    parsed->inputs_before = arena_grow(&parsed->memory, parsed->inputs_before, parsed->operands.count, sizeof(size_t));
    if (!parsed->inputs_before)
        return fail_memory(error);
    parsed->inputs_before[parsed->operands.count] = parsed->inputs.count;
    return parse_list_item(text, &parsed->operands, &parsed->memory, error);
}

rabbet_status flags_parse(flags *parsed, unsigned groups, int count, char **arguments, rabbet_error *error) {
    *parsed = (flags){.warmup = 2,
                      .seconds = NAN,
                      .compile_timeout = NAN,
                      .atol = NAN,
                      .rtol = NAN,
                      .min_cosine = NAN,
                      .steps = NAN,
                      .run_timeout = NAN,
                      .lora_scale = NAN,
                      .temperature = NAN,
                      .top_p = NAN,
                      .min_p = NAN,
                      .repeat_penalty = NAN};
    bool only_operands = false;
    for (char **at = arguments, **end = arguments + count; at < end;) {
        if (only_operands || (*at)[0] != '-' || !(*at)[1])
            TRY(add_operand(parsed, *at++, error));
        else if (strcmp(*at, "--") == 0)
            only_operands = *at++;
        else
            TRY(parse_flag(parsed, groups, &at, end, error));
    }
    return parsed->preprocesses_as_imagenet ? add_imagenet_numbers(parsed, error) : RABBET_OK;
}

const char *flags_find_other(const flags *parsed, unsigned groups) {
    for (size_t i = 0; i < parsed->given.count; i++)
        if (!(find_flag(parsed->given.items[i], strlen(parsed->given.items[i]))->group & groups))
            return parsed->given.items[i];
    return NULL;
}

bool flags_has(const flags *parsed, const char *name) {
    for (size_t i = 0; i < parsed->given.count; i++)
        if (strcmp(parsed->given.items[i], name) == 0)
            return true;
    return false;
}

void flags_print_help(unsigned groups) {
    for (size_t i = 0; i < COUNT_OF(all_flags); i++) {
        const flag *item = &all_flags[i];
        char usage[48];
        snprintf(usage, sizeof usage, "--%s %s", item->name, item->placeholder ? item->placeholder : "");
        if (item->group & groups)
            printf("  %-27s %s\n", usage, item->help);
    }
}
