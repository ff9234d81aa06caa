/* The rabbet command: its table of commands, its help and its exit codes. */
#include "cli/command.h"

#include "base/checked.h"
#include "base/error.h"
#include "cli/cache.h"
#include "cli/gdn_plan.h"
#include "cli/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    EXIT_OK = 0,
    EXIT_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_DISAGREE = 3
};

enum {
    OPENING = FLAGS_OUTPUT | FLAGS_BACKENDS | FLAGS_OPEN,
    RUNNING = OPENING | FLAGS_INPUTS
};

typedef struct command {
    const char *name;
    /** "" if it takes none. */
    const char *operand;
    command_body *body;
    unsigned groups;
    const char *summary;
    const char *example;
} command;

rabbet_status command_compile(invocation *call, rabbet_error *error) {
    return invocation_open(call, true, error);
}

static const command commands[] = {
    {"devices", "", command_devices, RUNNING | FLAGS_DEVICES,
     "List each backend, with its version and devices or why it is missing", "--json"},
    {"inspect", "FILE", command_inspect, FLAGS_OUTPUT | FLAGS_INSPECT,
     "Describe a model or an adapter, without needing a runtime", "model.onnx"},
    {"run", "MODEL", command_run, RUNNING | FLAGS_RUN | FLAGS_TRACE,
     "Run a model on its inputs, or on each of several files, and show its outputs",
     "model.onnx --input x=x.npy --input 'ids=[[101,7592,102]]' --output-dir out"},
    {"generate", "MODEL", command_generate, OPENING | FLAGS_PROMPT | FLAGS_GENERATE,
     "Stream a language model's reply, or chat with it on a terminal",
     "smollm2/ --prompt 'Why is the sky blue?' --lora pirate/"},
    {"tokenize", "PATH", command_tokenize, FLAGS_OUTPUT | FLAGS_PROMPT,
     "Show the tokens of a text or a conversation, without needing a runtime", "smollm2/ --prompt 'Hello, world'"},
    {"bench", "MODEL", command_bench, RUNNING | FLAGS_BENCH | FLAGS_TRACE,
     "Time a model's runs, with random values for the inputs that are missing",
     "model.onnx --shape input_ids=1x128 --threads 1"},
    {"verify", "MODEL", command_verify, RUNNING | FLAGS_CHECK | FLAGS_VERIFY,
     "Check that a runtime agrees with expected outputs, the reference or another model",
     "model.onnx --backend openvino --input x=x.npy --locate"},
    {"tune", "MODEL", command_tune, RUNNING | FLAGS_CHECK | FLAGS_TUNE,
     "Find and store the fastest settings that agree", "model.onnx --data test_data_set_0"},
    {"compile", "MODEL", command_compile, OPENING | FLAGS_TRACE, "Compile a model into the cache",
     "model.onnx --backend openvino"},
    {"cache", "ACTION", command_cache, FLAGS_OUTPUT | FLAGS_CACHE, "List, verify, prune or purge the cache",
     "prune --max-size 2G"},
    {"gdn", "DIR", command_gdn, OPENING | FLAGS_GDN, "Check and time Gated DeltaNet on a data folder",
     "--make-data data --heads 16 --tokens 64"},
};

static void print_overview(FILE *stream) {
    fputs("Usage: rabbet COMMAND [FLAGS]\n\nOpens a model, compiles it once in a sandbox, caches it and runs "
          "it.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %-6s %s\n", commands[i].name, commands[i].operand, commands[i].summary);
    fputs("\n'rabbet COMMAND --help' lists a command's flags, and 'rabbet --version' prints the version.\n"
          "Exit codes: 0 success, 1 error, 2 wrong usage, 3 results disagree.\n",
          stream);
}

static void print_help(const command *chosen) {
    printf("Usage: rabbet %s %s%s[FLAGS]\n\n%s.\n\n%sFlags:\n", chosen->name, chosen->operand,
           chosen->operand[0] ? " " : "", chosen->summary,
           chosen->body == command_gdn     ? gdn_forms
           : chosen->body == command_cache ? cache_actions
                                           : "");
    flags_print_help(chosen->groups);
    printf("\nExample:\n  rabbet %s %s\n", chosen->name, chosen->example);
}

/* A flag that would do nothing is refused, since whoever gave it expects something of it. */
static rabbet_status check_needs(const command *chosen, const flags *options, rabbet_error *error) {
    const char *for_self_test = flags_find_other(options, FLAGS_OUTPUT | FLAGS_BACKENDS | FLAGS_CACHE | FLAGS_DEVICES);
    if (chosen->body == command_devices && !options->self_test && for_self_test)
        return fail(error, RABBET_INVALID_ARGUMENT, "--%s needs --self-test", for_self_test);
    if (!options->against_model && (options->against_layout || options->against_mean.count ||
                                    options->against_std.count || options->output_map.count))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "--map and the other model's layout, mean and std need --against-model");
    if (!options->lora && (options->merge_lora || (!isnan(options->lora_scale) && chosen->body != command_inspect)))
        return fail(error, RABBET_INVALID_ARGUMENT, "--%s needs --lora",
                    options->merge_lora ? "merge-lora" : "lora-scale");
    if (options->lora_map && !options->lora && !options->lora_slots)
        return fail(error, RABBET_INVALID_ARGUMENT, "--lora-map needs --lora or --lora-slots");
    static const char *const for_runs[] = {"input", "text", "data", "shape", "state", "no-state", "output"};
    for (size_t i = 0; (options->prefill || options->decode) && i < COUNT_OF(for_runs); i++)
        if (flags_has(options, for_runs[i]))
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "--prefill and --decode make their own tokens, and take no --%s", for_runs[i]);
    if (!options->prefill && !options->decode && (flags_has(options, "prefill") || flags_has(options, "decode")))
        return fail(error, RABBET_INVALID_ARGUMENT, "--prefill or --decode must be at least 1");
    if (options->output && chosen->body == command_run && !options->top && !options->labels && !options->output_wav)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "--output chooses the output for --top or --output-wav; --output-dir writes files");
    return RABBET_OK;
}

static rabbet_status check_usage(const command *chosen, const flags *options, rabbet_error *error) {
    if (chosen->body == command_gdn)
        return gdn_plan_parse(options, &(gdn_plan){0}, error);
    size_t wanted = chosen->operand[0] ? 1 : 0;
    if (options->operands.count < wanted)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s is missing", chosen->operand);
    /* A pattern after --input leaves its other files as operands. */
    if (options->operands.count > wanted && !(chosen->body == command_run && options->inputs.count))
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is one argument too many", options->operands.items[wanted]);
    if (chosen->body == command_cache)
        return cache_check_usage(options, error);
    if (chosen->groups & FLAGS_PROMPT)
        TRY(text_check_usage(options, chosen->body == command_generate, error));
    if (options->samples_dir && options->data_dir)
        return fail(error, RABBET_INVALID_ARGUMENT, "give --samples or --data, not both");
    TRY(check_needs(chosen, options, error));
    if (chosen->body == command_compile && options->no_cache)
        return fail(error, RABBET_INVALID_ARGUMENT, "compile fills the cache, so it cannot take --no-cache");
    return options->trace ? recorder_check_path(options->trace, error) : RABBET_OK;
}

static int run_command(const command *chosen, invocation *call, int count, char **arguments) {
    rabbet_error error = {0};
    rabbet_status status = flags_parse(&call->options, chosen->groups, count, arguments, &error);
    if (call->options.help) {
        print_help(chosen);
        return EXIT_OK;
    }
    if (status != RABBET_OK || check_usage(chosen, &call->options, &error) != RABBET_OK) {
        say("%s; see 'rabbet %s --help'", error.message, chosen->name);
        return EXIT_USAGE;
    }
    call->profiles = call->options.profile || (call->options.trace && chosen->body == command_run);
    status = chosen->body(call, &error);
    /* A trace of a failure is of use too. */
    if (call->events.trace) {
        rabbet_status written =
            recorder_write_trace(&call->events, call->options.trace, status == RABBET_OK ? &error : NULL);
        status = status == RABBET_OK ? written : status;
    }
    if (status != RABBET_OK) {
        say("error: %s", error.message);
        return EXIT_ERROR;
    }
    if (call->options.json) {
        json_dumpf(call->report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REPORT_DIGITS));
        putchar('\n');
    } else {
        table_print(&call->rows);
    }
    return call->some_failed ? EXIT_ERROR : call->disagreement ? EXIT_DISAGREE : EXIT_OK;
}

static int dispatch(int count, char **arguments) {
    const char *name = count > 1 ? arguments[1] : "";
    bool help = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (help && count > 2 && strcmp(arguments[2], commands[i].name) == 0) {
            print_help(&commands[i]);
            return EXIT_OK;
        }
        if (strcmp(name, commands[i].name) == 0) {
            invocation call = {.events.lock = PTHREAD_MUTEX_INITIALIZER};
            int code = run_command(&commands[i], &call, count - 2, arguments + 2);
            invocation_release(&call);
            return code;
        }
    }
    if (strcmp(name, "--version") == 0) {
        printf("rabbet %s\n", rabbet_version());
        return EXIT_OK;
    }
    bool wants_overview = help && count == 2;
    if (wants_overview || count < 2)
        print_overview(wants_overview ? stdout : stderr);
    else
        say("there is no command '%s'; see 'rabbet --help'", help ? arguments[2] : name);
    return wants_overview ? EXIT_OK : EXIT_USAGE;
}

int main(int count, char **arguments) {
    setvbuf(stderr, NULL, _IOLBF, 0);
    int code = dispatch(count, arguments);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("error: cannot write the result: %s", strerror(errno));
        return EXIT_ERROR;
    }
    return code;
}
