/* Samples from --input, --data and --samples. */
#include "cli/checking.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "cli/inputs.h"
#include "cli/lora.h"
#include "cli/state.h"
#include "files/tensor_file.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MOST_SAMPLES = 1 << 20
};

typedef struct supplier {
    invocation *call;
    /** The entries of --samples. */
    const char **names;
} supplier;

/* Takes the tensors, and leaves NULL in their place. */
static rabbet_status gather(const port_list *ports, rabbet_tensor **tensors, rabbet_status status, tensor_set *set,
                            rabbet_error *error) {
    for (size_t i = 0; i < ports->count; i++) {
        if (tensors[i] && status == RABBET_OK)
            status = tensor_set_take(set, ports->ports[i]->name, tensors[i], error);
        else
            rabbet_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
    return status;
}

static rabbet_status read_sample(invocation *call, const signature *ports, const char *folder, const char *file,
                                 sample *item, rabbet_error *error) {
    arena *memory = &call->options.memory;
    rabbet_tensor **tensors =
        arena_array(memory, size_max(ports->inputs.count, ports->outputs.count), sizeof(rabbet_tensor *));
    if (!tensors)
        return fail_memory(error);
    input_request request = {.entry = ports,
                             .folder = folder,
                             .file = file,
                             .keeps_types = call->verifies && (call->options.mean.count || call->options.std.count)};
    TRY(gather(&ports->inputs, tensors, inputs_read(call, &request, tensors, NULL, error), &item->inputs, error));
    if (folder)
        TRY(gather(&ports->outputs, tensors, data_dir_read(folder, "output", &ports->outputs, memory, tensors, error),
                   &item->expected, error));
    if (folder && !item->inputs.count && !item->expected.count)
        return fail(error, RABBET_NOT_FOUND, "'%s' has no tensor of this model, such as input_0.pb or %s.npy", folder,
                    ports->inputs.count ? ports->inputs.ports[0]->name : "NAME");
    return RABBET_OK;
}

static rabbet_status load_sample(void *user, size_t index, const trial *opened, sample *item, rabbet_error *error) {
    supplier *supply = user;
    invocation *call = supply->call;
    if (!supply->names)
        return read_sample(call, &opened->ports, call->options.data_dir, NULL, item, error);
    path_buffer path;
    struct stat facts;
    TRY(path_format(&path, error, "%s/%s", call->options.samples_dir, supply->names[index]));
    text_append(item->name, sizeof item->name, "%s", supply->names[index]);
    bool is_folder = stat(path.text, &facts) == 0 && S_ISDIR(facts.st_mode);
    return read_sample(call, &opened->ports, is_folder ? path.text : NULL, is_folder ? NULL : path.text, item, error);
}

/* Where there are folders, files such as the model are no samples. Nor is anything hidden. */
static rabbet_status list_samples(supplier *supply, size_t *out_count, rabbet_error *error) {
    const char *dir = supply->call->options.samples_dir;
    size_t count;
    TRY(folder_list(dir, MOST_SAMPLES, &supply->call->options.memory, &supply->names, &count, error));
    *out_count = 0;
    for (int wants_folders = 1; wants_folders >= 0 && !*out_count; wants_folders--) {
        for (size_t i = 0; i < count; i++) {
            path_buffer path;
            struct stat facts;
            TRY(path_format(&path, error, "%s/%s", dir, supply->names[i]));
            if (supply->names[i][0] != '.' && stat(path.text, &facts) == 0 && S_ISDIR(facts.st_mode) == wants_folders)
                supply->names[(*out_count)++] = supply->names[i];
        }
    }
    return *out_count ? RABBET_OK : fail(error, RABBET_NOT_FOUND, "'%s' holds no samples", dir);
}

rabbet_status invocation_study(invocation *call, study_body *body, rabbet_error *error) {
    const flags *options = &call->options;
    supplier user = {.call = call};
    sample_supply supply = {options->inputs.count || options->texts.count || options->data_dir, load_sample, &user};
    rabbet_state_options state;
    TRY(invocation_state_options(call, &state, error));
    if (options->samples_dir)
        TRY(list_samples(&user, &supply.count, error));
    TRY(invocation_create_context(call, error));
    TRY(invocation_open_adapter(call, options->lora, error));
    rabbet_source source = {.struct_size = sizeof source, .path = options->operands.items[0]};
    rabbet_open_options settings = invocation_open_options(call);
    rabbet_check_options check = {
        .struct_size = sizeof check,
        .generate = options->random,
        .seed = options->seed,
        .atol = if_given(&options->atol),
        .rtol = if_given(&options->rtol),
        .min_cosine = if_given(&options->min_cosine),
        .steps = isnan(options->steps) ? NULL : &(uint32_t){(uint32_t)options->steps},
        .run_timeout_ms = seconds_to_ms(options->run_timeout),
        .state = &state,
    };
    study work;
    rabbet_status status = study_begin(&work, call->context, &source, &settings, &check, &supply, error);
    status = status == RABBET_OK ? body(call, &work, &call->report, error) : status;
    study_end(&work);
    call->disagreement = !json_is_true(json_object_get(call->report, "passed"));
    if (status == RABBET_OK && json_object_get(call->report, "backend"))
        show_open(call);
    return status;
}

const char *figure_at(table *rows, const json_t *object, const char *key, int digits) {
    const json_t *number = json_object_get(object, key);
    return json_is_number(number) ? table_text(rows, "%.*g", digits, json_number_value(number)) : "-";
}

void show_random_nodes(invocation *call) {
    const json_t *nodes = json_object_get(call->report, "random_nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        table_row(&call->rows, "random node: %s (%s)", json_text_at(json_array_get(nodes, i), "node"),
                  json_text_at(json_array_get(nodes, i), "op"));
}
