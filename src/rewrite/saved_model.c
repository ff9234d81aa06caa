/* Mending the optimised model that ONNX Runtime saves. */
#include "rewrite/saved_model.h"

#include "base/error.h"
#include "onnx/file.h"

#include <string.h>
#include <unistd.h>

enum {
    /** A longer vector is a table of data, which is better mapped, and not a list of sizes. */
    LONGEST_SIZE_LIST = 1 << 16
};

typedef struct mending {
    onnx_model *model;
    const char *folder;
} mending;

/* The vendor moves every large constant to the external file, but its shape inference reads only those in the graph,
 * such as the sizes of a Split into many parts. */
static rabbet_status inline_size_list(const onnx_tensor *tensor, void *user, rabbet_error *error) {
    const mending *job = user;
    if (!onnx_tensor_is_external(tensor) || tensor->dtype != RABBET_INT64 || tensor->rank != 1 ||
        tensor->shape[0] > LONGEST_SIZE_LIST)
        return RABBET_OK;
    job->model->changed = true;
    return onnx_tensor_inline(tensor, job->folder, job->model->memory, error);
}

static void drop_inserted_name(onnx_model *model, onnx_value *value) {
    static const char prefix[] = "InsertedPrecisionFreeCast_";
    if (strncmp(onnx_name(value), prefix, strlen(prefix)) != 0)
        return;
    value->name = NULL;
    model->changed = true;
}

/* To run float16 operators in float32, the vendor inserts casts in each graph by itself, and names their results after
 * their inputs. A subgraph that reads an outer value then repeats an outer name, which the loader refuses. A value
 * without a name gets one of its own when it is written. */
static void rename_inserted_casts(onnx_model *model) {
    ONNX_EACH_NODE (node, model) {
        const onnx_graph *graph = node->graph;
        for (size_t i = 0; graph->owner && i < node->output_count; i++)
            drop_inserted_name(model, node->outputs[i]);
        for (size_t i = 0; graph->owner && node == graph->exit && i < graph->initializers.count; i++)
            drop_inserted_name(model, graph->initializers.items[i]);
    }
}

static rabbet_status mend(mapping file, const char *path, const char *folder, arena *memory, rabbet_error *error) {
    onnx_model *model;
    onnx_written written;
    TRY(onnx_read(file, memory, &model, error));
    TRY(onnx_each_tensor(model, inline_size_list, &(mending){model, folder}, error));
    rename_inserted_casts(model);
    if (!model->changed)
        return RABBET_OK;
    TRY(onnx_write(model, (onnx_write_options){.limit = SIZE_MAX}, memory, &written, error));
    if (unlink(path) != 0)
        return fail_system(error, "cannot remove '%s'", path);
    return file_create(path, written.model.bytes, written.model.size, error);
}

rabbet_status saved_model_mend(const char *path, const char *folder, rabbet_error *error) {
    mapping file;
    arena memory = {0};
    TRY(file_map_path(path, &file, error));
    rabbet_status status = mend(file, path, folder, &memory, error);
    arena_free(&memory);
    file_unmap(&file);
    return status;
}
