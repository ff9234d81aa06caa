/* Finding several files for one input on the command line. */
#include "cli/series.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/flag_values.h"
#include "cli/inputs.h"
#include "platform/folder.h"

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
    bool exists;
    bool is_folder;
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

/* Arguments without a name are all for one input only if just one is left for them. */
static rabbet_status read_arguments(invocation *call, argument *all, rabbet_error *error) {
    const port_list *ports = &invocation_ports(call)->inputs;
    const text_list *given = &call->options.inputs;
    bool *is_named = arena_array(&call->options.memory, ports->count, sizeof *is_named);
    if (!is_named)
        return fail_memory(error);
    for (size_t i = 0; i < given->count; i++) {
        struct stat facts;
        TRY(input_argument_split(ports, given->items[i], &call->options.memory, &all[i].input, &all[i].value, error));
        all[i].exists = stat(all[i].value, &facts) == 0;
        all[i].is_folder = all[i].exists && S_ISDIR(facts.st_mode);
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
    return RABBET_OK;
}

static bool are_for_one_input(const argument *one, const argument *other) {
    return one == other || (one->input == other->input && one->input != PORT_NOT_FOUND && one->exists && other->exists);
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
    bool needs_owner = options->operands.count > 1;
    for (size_t i = given->count; i-- > 0;) {
        bool is_several = all[i].is_folder || (needs_owner && all[i].exists);
        needs_owner &= !all[i].exists;
        for (size_t j = 0; j < i && !is_several; j++)
            is_several = are_for_one_input(&all[i], &all[j]);
        if (is_several && chosen && !are_for_one_input(chosen, &all[i]))
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "only one input can take several files, and '%s' and '%s' both do", given->items[i],
                        given->items[chosen - all]);
        chosen = is_several && !chosen ? &all[i] : chosen;
    }
    if (needs_owner)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "'%s' is one argument too many: no --input is a file that it could follow",
                    options->operands.items[1]);
    if (!chosen)
        return RABBET_OK;
    const char *whole = given->items[chosen - all];
    out->prefix = arena_format(&options->memory, "%.*s", (int)(chosen->value - whole), whole);
    size_t kept = 0;
    for (size_t i = 0; i < given->count; i++) {
        if (are_for_one_input(chosen, &all[i]))
            TRY(add_files(all[i].value, &out->files, &options->memory, error));
        out->argument = &all[i] == chosen ? kept : out->argument;
        if (&all[i] == chosen || !are_for_one_input(chosen, &all[i]))
            given->items[kept++] = given->items[i];
    }
    given->count = kept;
    for (size_t i = 1; i < options->operands.count; i++)
        TRY(add_files(options->operands.items[i], &out->files, &options->memory, error));
    if (options->output_wav)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "--output-wav writes one file; for several inputs, give --output-dir");
    TRY(out->prefix ? RABBET_OK : fail_memory(error));
    return options->output_dir ? check_names(&out->files, &options->memory, error) : RABBET_OK;
}
