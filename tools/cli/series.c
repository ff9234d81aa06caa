/* Finding several files for one input on the command line. */
#include "cli/series.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/flag_values.h"
#include "cli/inputs.h"
#include "platform/folder.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MOST_FILES = 1 << 20
};

typedef struct argument {
    /** PORT_NOT_FOUND for one that takes the next free input. */
    size_t input;
    const char *value;
    /** The files that it stands for, if it is not a literal. */
    text_list files;
    /** It asks for a series, however few its files are. */
    bool is_several;
} argument;

/* Hidden files and subfolders are left out. */
static rabbet_status add_files(const char *path, text_list *files, arena *memory, rabbet_error *error) {
    struct stat facts;
    const char **names;
    size_t count;
    size_t before = files->count;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return parse_list_item(path, files, memory, error);
    TRY(folder_list(path, MOST_FILES, memory, &names, &count, error));
    for (size_t i = 0; i < count; i++) {
        const char *file = arena_format(memory, "%s%s%s", path, text_ends_with(path, "/") ? "" : "/", names[i]);
        if (!file)
            return fail_memory(error);
        if (names[i][0] != '.' && !(stat(file, &facts) == 0 && S_ISDIR(facts.st_mode)))
            TRY(parse_list_item(file, files, memory, error));
    }
    return files->count > before ? RABBET_OK : fail(error, RABBET_NOT_FOUND, "the folder '%s' holds no files", path);
}

/* A shell expands `*.jpg`, but not `x=*.jpg`. Without a match, reading the value as a file says what is wrong. */
static rabbet_status add_matches(const char *pattern, text_list *files, arena *memory, rabbet_error *error) {
    glob_t matches = {0};
    rabbet_status status = RABBET_OK;
    bool has_matches = glob(pattern, 0, NULL, &matches) == 0;
    for (size_t i = 0; has_matches && status == RABBET_OK && i < matches.gl_pathc; i++) {
        const char *path = arena_string(memory, matches.gl_pathv[i]);
        status = path ? add_files(path, files, memory, error) : fail_memory(error);
    }
    globfree(&matches);
    return status;
}

static rabbet_status find_files(argument *given, arena *memory, rabbet_error *error) {
    struct stat facts;
    if (stat(given->value, &facts) == 0) {
        given->is_several = S_ISDIR(facts.st_mode);
        return add_files(given->value, &given->files, memory, error);
    }
    if (strchr(given->value, '*'))
        TRY(add_matches(given->value, &given->files, memory, error));
    given->is_several = given->files.count > 0;
    return RABBET_OK;
}

/* The operands after the model are the rest of a pattern that a shell has expanded, so each joins the --input that it
 * follows. */
static rabbet_status add_operands(flags *options, argument *all, rabbet_error *error) {
    for (size_t i = 1; i < options->operands.count; i++) {
        const char *operand = options->operands.items[i];
        argument *owner = options->inputs_before[i] ? &all[options->inputs_before[i] - 1] : NULL;
        if (!owner)
            return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is one argument too many: it follows no --input",
                        operand);
        if (!owner->files.count)
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "'%s' is one argument too many: it follows --input '%s', and there is no such file", operand,
                        owner->value);
        owner->is_several = true;
        TRY(add_files(operand, &owner->files, &options->memory, error));
    }
    return RABBET_OK;
}

/* Arguments without a name are all for one input only if just one is left for them. */
static rabbet_status read_arguments(invocation *call, argument *all, rabbet_error *error) {
    const port_list *ports = &invocation_ports(call)->inputs;
    const text_list *given = &call->options.inputs;
    bool *is_named = arena_array(&call->options.memory, ports->count, sizeof *is_named);
    if (!is_named)
        return fail_memory(error);
    for (size_t i = 0; i < given->count; i++) {
        TRY(input_argument_split(ports, given->items[i], &call->options.memory, &all[i].input, &all[i].value, error));
        TRY(find_files(&all[i], &call->options.memory, error));
        if (all[i].input != PORT_NOT_FOUND)
            is_named[all[i].input] = true;
    }
    size_t left = 0;
    size_t last_left = PORT_NOT_FOUND;
    for (size_t i = 0; i < ports->count - ports->hidden; i++) {
        left += !is_named[i];
        last_left = is_named[i] ? last_left : i;
    }
    for (size_t i = 0; left == 1 && i < given->count; i++)
        all[i].input = all[i].input == PORT_NOT_FOUND ? last_left : all[i].input;
    return add_operands(&call->options, all, error);
}

static bool are_for_one_input(const argument *one, const argument *other) {
    return one == other ||
           (one->input == other->input && one->input != PORT_NOT_FOUND && one->files.count && other->files.count);
}

/* Each file's outputs go into a folder of its name. */
static rabbet_status check_names(const text_list *files, arena *memory, rabbet_error *error) {
    const char **names = arena_array(memory, files->count, sizeof *names);
    if (!names)
        return fail_memory(error);
    for (size_t i = 0; i < files->count; i++)
        names[i] = path_last_part(files->items[i]);
    qsort(names, files->count, sizeof *names, text_compare);
    for (size_t i = 1; i < files->count; i++)
        if (strcmp(names[i - 1], names[i]) == 0)
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "two files are named '%s', so --output-dir would write one's outputs over the other's",
                        names[i]);
    return RABBET_OK;
}

rabbet_status series_find(invocation *call, series *out, rabbet_error *error) {
    flags *options = &call->options;
    text_list *given = &options->inputs;
    argument *all = arena_array(&options->memory, given->count, sizeof *all);
    *out = (series){0};
    TRY(all ? read_arguments(call, all, error) : fail_memory(error));
    const argument *chosen = NULL;
    for (size_t i = given->count; i-- > 0;) {
        bool is_several = all[i].is_several;
        for (size_t j = 0; j < i && !is_several; j++)
            is_several = are_for_one_input(&all[i], &all[j]);
        if (is_several && chosen && !are_for_one_input(chosen, &all[i]))
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "only one input can take several files, and '%s' and '%s' both do", given->items[i],
                        given->items[chosen - all]);
        chosen = is_several && !chosen ? &all[i] : chosen;
    }
    if (!chosen)
        return RABBET_OK;
    const char *whole = given->items[chosen - all];
    out->prefix = arena_format(&options->memory, "%.*s", (int)(chosen->value - whole), whole);
    size_t kept = 0;
    for (size_t i = 0; i < given->count; i++) {
        for (size_t j = 0; are_for_one_input(chosen, &all[i]) && j < all[i].files.count; j++)
            TRY(parse_list_item(all[i].files.items[j], &out->files, &options->memory, error));
        out->argument = &all[i] == chosen ? kept : out->argument;
        if (&all[i] == chosen || !are_for_one_input(chosen, &all[i]))
            given->items[kept++] = given->items[i];
    }
    given->count = kept;
    if (options->output_wav)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "--output-wav writes one file; for several inputs, give --output-dir");
    TRY(out->prefix ? RABBET_OK : fail_memory(error));
    return options->output_dir ? check_names(&out->files, &options->memory, error) : RABBET_OK;
}
