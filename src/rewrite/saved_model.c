/* Mending the optimised model that ONNX Runtime saves. */
#include "rewrite/saved_model.h"

#include "base/error.h"
#include "formats/onnx_make.h"

#include <string.h>
#include <unistd.h>

enum {
    /** A longer vector is a table of data, which is better mapped, and not a list of sizes. */
    LONGEST_SIZE_LIST = 1 << 16
};

typedef struct mending {
    const char *folder;
    arena memory;
    const Onnx__Graph *main_graph;
    size_t subgraph_count;
    bool changed;
} mending;

/* The vendor moves every large constant to the external file, but its shape inference reads only those in the graph,
 * such as the sizes of a Split into many parts. */
static rabbet_status inline_size_list(ProtobufCMessage *message, void *user, rabbet_error *error) {
    mending *job = user;
    Onnx__Tensor *tensor = (Onnx__Tensor *)message;
    if (tensor->data_location != ONNX_EXTERNAL_LOCATION || tensor->data_type != RABBET_INT64 || tensor->n_dims != 1 ||
        tensor->dims[0] > LONGEST_SIZE_LIST)
        return RABBET_OK;
    rabbet_tensor *sizes;
    TRY(onnx_weight_load(tensor, job->folder, &sizes, error));
    tensor->raw_data = (ProtobufCBinaryData){sizes->byte_size, arena_copy(&job->memory, sizes->data, sizes->byte_size)};
    rabbet_tensor_release(sizes);
    tensor->has_raw_data = job->changed = true;
    tensor->has_data_location = false;
    tensor->n_external_data = 0;
    return tensor->raw_data.data ? RABBET_OK : fail_memory(error);
}

static rabbet_status make_name_local(mending *job, char **name, rabbet_error *error) {
    static const char prefix[] = "InsertedPrecisionFreeCast_";
    if (!*name || strncmp(*name, prefix, strlen(prefix)) != 0)
        return RABBET_OK;
    job->changed = true;
    *name = arena_format(&job->memory, "%s/subgraph_%zu", *name, job->subgraph_count);
    return *name ? RABBET_OK : fail_memory(error);
}

/* To run float16 operators in float32, the vendor inserts casts in each graph by itself, and names their results after
 * their inputs. A subgraph that reads an outer value then repeats an outer name, which the loader refuses. No graph
 * reads another's inserted values, so each can have names of its own. */
static rabbet_status rename_inserted_casts(ProtobufCMessage *message, void *user, rabbet_error *error) {
    mending *job = user;
    Onnx__Graph *graph = (Onnx__Graph *)message;
    if (graph == job->main_graph)
        return RABBET_OK;
    job->subgraph_count++;
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t j = 0; j < graph->node[i]->n_input; j++)
            TRY(make_name_local(job, &graph->node[i]->input[j], error));
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            TRY(make_name_local(job, &graph->node[i]->output[j], error));
    }
    for (size_t i = 0; i < graph->n_value_info; i++)
        TRY(make_name_local(job, &graph->value_info[i]->name, error));
    for (size_t i = 0; i < graph->n_initializer; i++)
        TRY(make_name_local(job, &graph->initializer[i]->name, error));
    return RABBET_OK;
}

static rabbet_status mend(mending *job, mapping file, const char *path, rabbet_error *error) {
    ProtobufCMessage *model;
    TRY(onnx_unpack(&onnx__model__descriptor, file, &job->memory, &model, error));
    job->main_graph = ((Onnx__Model *)model)->graph;
    TRY(onnx_visit(model, &onnx__tensor__descriptor, inline_size_list, job, error));
    TRY(onnx_visit(model, &onnx__graph__descriptor, rename_inserted_casts, job, error));
    if (!job->changed)
        return RABBET_OK;
    packed_onnx packed;
    TRY(onnx_pack((Onnx__Model *)model, SIZE_MAX, &job->memory, &packed, error));
    if (unlink(path) != 0)
        return fail_system(error, "cannot remove '%s'", path);
    return file_create(path, packed.model.bytes, packed.model.size, error);
}

rabbet_status saved_model_mend(const char *path, const char *folder, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    mending job = {.folder = folder};
    rabbet_status status = mend(&job, file, path, error);
    arena_free(&job.memory);
    file_unmap(&file);
    return status;
}
