/* Handing LiteRT a file, and matching its ports to rabbet's. */
#include "backends/litert/litert.h"
#include "base/error.h"
#include "formats/litertlm/litertlm.h"
#include "formats/tflite/tflite.h"

#include <string.h>
#include <sys/mman.h>

enum {
    OPERATOR_MUTATED_INPUTS = 7,
    OPERATOR_INTERMEDIATES = 8,
    TENSOR_VARIANTS = 9
};

typedef struct hidden_byte {
    size_t offset;
    uint8_t value;
} hidden_byte;

/* The vendor reads a file twice: at once, to verify and list it, and later for each interpreter. The first reading
 * alone refuses what an LSTM has: variable and intermediate tensors. These bytes are zeroed for that reading. */
typedef struct disguise {
    flatbuffer buffer;
    arena memory;
    hidden_byte *bytes;
    size_t count;
} disguise;

static rabbet_status hide(disguise *mask, size_t offset, size_t size, rabbet_error *error) {
    for (size_t at = offset; offset && !mask->buffer.damaged && at < offset + size && at < mask->buffer.file.size;
         at++) {
        if (!mask->buffer.file.bytes[at])
            continue;
        mask->bytes = arena_grow(&mask->memory, mask->bytes, mask->count, sizeof *mask->bytes);
        if (!mask->bytes)
            return fail_memory(error);
        mask->bytes[mask->count++] = (hidden_byte){at, mask->buffer.file.bytes[at]};
    }
    return RABBET_OK;
}

/* A vector's length comes just before its elements. */
static rabbet_status hide_vector(disguise *mask, flat_table table, unsigned slot, rabbet_error *error) {
    flat_vector items = flat_numbers(table, slot, 1);
    return items.count ? hide(mask, items.first - sizeof(uint32_t), sizeof(uint32_t), error) : RABBET_OK;
}

static rabbet_status plan_disguise(disguise *mask, mapping file, rabbet_error *error) {
    flat_vector graphs = flat_offsets(flat_root(&mask->buffer, file), TFLITE_MODEL_SUBGRAPHS);
    for (size_t i = 0; i < graphs.count; i++) {
        flat_vector tensors = flat_offsets(flat_table_at(graphs, i), TFLITE_GRAPH_TENSORS);
        flat_vector operators = flat_offsets(flat_table_at(graphs, i), TFLITE_GRAPH_OPERATORS);
        for (size_t j = 0; j < tensors.count; j++) {
            TRY(hide(mask, flat_field(flat_table_at(tensors, j), TFLITE_TENSOR_IS_VARIABLE, 1), 1, error));
            TRY(hide_vector(mask, flat_table_at(tensors, j), TENSOR_VARIANTS, error));
        }
        for (size_t j = 0; j < operators.count; j++) {
            TRY(hide_vector(mask, flat_table_at(operators, j), OPERATOR_MUTATED_INPUTS, error));
            TRY(hide_vector(mask, flat_table_at(operators, j), OPERATOR_INTERMEDIATES, error));
        }
    }
    return RABBET_OK;
}

/* The mapping is private. The vendor verifies only a model that it is given in memory. */
static rabbet_status read_disguised(rabbet_backend_model *model, disguise *mask, rabbet_error *error) {
    uint8_t *bytes = (uint8_t *)model->file.bytes;
    TRY(plan_disguise(mask, model->file, error));
    if (mask->count && mprotect(bytes, model->file.size, PROT_READ | PROT_WRITE) != 0)
        return fail_system(error, "cannot map the model for writing");
    for (size_t i = 0; i < mask->count; i++)
        bytes[mask->bytes[i].offset] = 0;
    int result = model->api->CreateModelFromBuffer(model->environment, bytes, model->file.size, &model->graph);
    for (size_t i = 0; i < mask->count; i++)
        bytes[mask->bytes[i].offset] = mask->bytes[i].value;
    rabbet_status status = litert_check(result, RABBET_COMPILE_FAILED, error);
    return status == RABBET_OK ? status
                               : fail_within(error, status, "it finds the file cut short, damaged or unsupported");
}

rabbet_status litert_read_graph(rabbet_backend_model *model, const char *path, rabbet_error *error) {
    TRY(file_map_path(path, &model->file, error));
    disguise mask = {0};
    rabbet_status status = read_disguised(model, &mask, error);
    arena_free(&mask.memory);
    return status;
}

/* Nothing promises that the vendor keeps the subgraph's order, and two inputs swapped would go unnoticed. */
static rabbet_status check_order(const rabbet_backend_model *model, const rabbet_entry *entry, size_t index,
                                 rabbet_error *error) {
    const lrt_api *api = model->api;
    lrt_signature *found;
    const char *name;
    TRY(litert_check(api->GetModelSignature(model->graph, index, &found), RABBET_COMPILE_FAILED, error));
    TRY(litert_check(api->GetSignatureKey(found, &name), RABBET_COMPILE_FAILED, error));
    if (strcmp(name, entry->name) != 0)
        return fail(error, RABBET_COMPILE_FAILED, "it has the signature '%s' where the file has '%s'", name,
                    entry->name);
    for (size_t i = 0; i < entry->input_count; i++) {
        TRY(litert_check(api->GetSignatureInputName(found, model->entries[index].order.inputs.place_of[i], &name),
                         RABBET_COMPILE_FAILED, error));
        if (strcmp(name, entry->inputs[i]->name) != 0)
            return fail(error, RABBET_COMPILE_FAILED, "it has the input '%s' where the file has '%s'", name,
                        entry->inputs[i]->name);
    }
    return RABBET_OK;
}

rabbet_status litert_match_ports(rabbet_backend_model *model, entry_list *out_entries, rabbet_error *error) {
    description found;
    TRY(format_describe(&tflite_format, model->file, &model->memory, &found, error));
    *out_entries = found.entries;
    model->entries = arena_array(&model->memory, found.entries.count, sizeof *model->entries);
    if (!model->entries)
        return fail_memory(error);
    for (size_t i = 0; i < found.entries.count; i++) {
        litert_entry *entry = &model->entries[i];
        entry->ports = &found.entries.items[i];
        entry->embedded_input =
            model->embedder ? port_list_find(&entry->ports->inputs, LITERTLM_EMBEDDINGS) : PORT_NOT_FOUND;
        TRY(tflite_read_order(model->file, i, &model->memory, &entry->order, error));
        for (size_t j = 0; j < entry->ports->outputs.count; j++) {
            const rabbet_port *output = entry->ports->outputs.ports[j];
            if (output->rank > LRT_MAX_RANK && output->rank != RABBET_UNKNOWN_RANK)
                return fail(error, RABBET_UNSUPPORTED, "'%s' has rank %zu; its limit is %d", output->name, output->rank,
                            LRT_MAX_RANK);
        }
        if (entry->ports->info.name[0])
            TRY(check_order(model, &entry->ports->info, i, error));
    }
    return RABBET_OK;
}
