/* Which nodes a provider left to the CPU. The vendor hands them over without a word, even all of them. */
#include "backends/onnxruntime/onnxruntime.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/format.h"

#include <string.h>

enum {
    MOST_NAMED_OPERATORS = 6
};

typedef struct tally {
    size_t on_device;
    size_t on_cpu;
    /** Some of the operators on the CPU; ends with NULL. */
    const char *operators[MOST_NAMED_OPERATORS + 2];
    size_t operator_count;
} tally;

static void count_node(tally *nodes, const char *type, bool on_cpu) {
    /* A copy between memories is not work that the model asked for. */
    if (strncmp(type, "Memcpy", strlen("Memcpy")) == 0)
        return;
    nodes->on_device += !on_cpu;
    nodes->on_cpu += on_cpu;
    if (!on_cpu || nodes->operator_count > MOST_NAMED_OPERATORS || text_in_list(type, nodes->operators))
        return;
    nodes->operators[nodes->operator_count] = nodes->operator_count < MOST_NAMED_OPERATORS ? type : "...";
    nodes->operator_count++;
}

static rabbet_status count_part(const ortc_api *api, const OrtEpAssignedSubgraph *part, tally *nodes,
                                rabbet_error *error) {
    const char *provider;
    const OrtEpAssignedNode *const *members;
    size_t count;
    TRY(ort_check(api, api->EpAssignedSubgraph_GetEpName(part, &provider), RABBET_COMPILE_FAILED, error));
    TRY(ort_check(api, api->EpAssignedSubgraph_GetNodes(part, &members, &count), RABBET_COMPILE_FAILED, error));
    for (size_t i = 0; i < count; i++) {
        const char *type;
        TRY(ort_check(api, api->EpAssignedNode_GetOperatorType(members[i], &type), RABBET_COMPILE_FAILED, error));
        count_node(nodes, type, strcmp(provider, ORT_CPU_PROVIDER) == 0);
    }
    return RABBET_OK;
}

static rabbet_status count_saved_nodes(const char *path, size_t *out_count, rabbet_error *error) {
    mapping file;
    arena memory = {0};
    description saved = {0};
    TRY(file_map_path(path, &file, error));
    rabbet_status status = format_describe(&onnx_format, file, &memory, &saved, error);
    *out_count = saved.node_count;
    arena_free(&memory);
    file_unmap(&file);
    return status;
}

rabbet_status ort_read_placement(rabbet_backend_model *model, const ort_device *device, const char *path,
                                 rabbet_error *error) {
    const ortc_api *api = &model->library->api;
    const OrtEpAssignedSubgraph *const *parts;
    size_t count;
    tally nodes = {0};
    TRY(ort_check(api, api->Session_GetEpGraphAssignmentInfo(model->session, &parts, &count), RABBET_COMPILE_FAILED,
                  error));
    for (size_t i = 0; i < count; i++)
        TRY(count_part(api, parts[i], &nodes, error));
    if (!nodes.on_cpu)
        return RABBET_OK;
    char names[sizeof model->left_on_cpu] = "";
    for (size_t i = 0; i < nodes.operator_count; i++)
        text_append_item(names, sizeof names, nodes.operators[i]);
    /* No total: a provider that compiles has made one node of all that it took. */
    text_append(model->left_on_cpu, sizeof model->left_on_cpu, "%zu node%s (%s)", nodes.on_cpu,
                nodes.on_cpu == 1 ? "" : "s", names);
    if (nodes.on_device)
        return RABBET_OK;
    /* Release 1.27's own WebGPU provider is not credited with most of what it takes, but the CPU's share is right. */
    size_t total;
    TRY(count_saved_nodes(path, &total, error));
    if (nodes.on_cpu >= total)
        return fail(error, RABBET_UNSUPPORTED, "%s takes none of the graph, and would leave %s to the CPU",
                    device->info.name, model->left_on_cpu);
    return RABBET_OK;
}
