/* Reading PyTorch's module paths from what exporters leave in a graph. */
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "rewrite/lora/sites.h"

#include <string.h>

bool lora_is_from_genai(const onnx_model *model) {
    return text_equal(model->producer, "onnxruntime-genai");
}

static const char *scopes_of(const onnx_node *node) {
    return onnx_node_metadata(node, "pkg.torch.onnx.name_scopes");
}

/* The dynamo exporter writes ['', 'encoder', 'encoder.dense', 'linear']: each enclosing module, and then the call. */
static char *path_from_scopes(const char *list, arena *memory) {
    const char *quotes[4] = {NULL};
    for (const char *quote = strchr(list, '\''); quote; quote = strchr(quote + 1, '\'')) {
        memmove(quotes, quotes + 1, 3 * sizeof *quotes);
        quotes[3] = quote;
    }
    return quotes[0] ? arena_format(memory, "%.*s", (int)(quotes[1] - quotes[0] - 1), quotes[0] + 1)
                     : arena_string(memory, "");
}

/* The TorchScript exporter writes /layer1/layer1.0/conv1/Conv. A number stays with its list, which may thus be twice.
 */
static char *path_from_name(const char *name, arena *memory) {
    char *path = arena_array(memory, strlen(name) + 1, 1);
    size_t length = 0;
    for (const char *part = name + 1, *end; path && name[0] == '/' && (end = strchr(part, '/')); part = end + 1) {
        size_t size = (size_t)(end - part);
        bool repeated = strncmp(part, end + 1, size) == 0 && end[size + 1] == '.' &&
                        strspn(end + size + 2, "0123456789") && strchr(end + 1, '/');
        bool is_operator = strncmp(part, "MatMul/", size + 1) == 0;
        if (repeated || is_operator || !size)
            continue;
        if (length)
            path[length++] = '.';
        memcpy(path + length, part, size);
        length += size;
    }
    return path;
}

/* Quantisers add to a parameter's name. */
static char *path_from_parameter(const char *name, const char *parameter, arena *memory) {
    const char *dot = strrchr(name, '.');
    size_t length = dot && strncmp(dot + 1, parameter, strlen(parameter)) == 0 ? (size_t)(dot - name) : 0;
    return arena_format(memory, "%.*s", (int)length, name);
}

static char *path_of_node(const onnx_model *model, const onnx_node *node) {
    arena *memory = model->memory;
    char *path = path_from_scopes(scopes_of(node), memory);
    if (path && !path[0])
        path = path_from_name(node->origin[0] == '/' ? node->origin : onnx_name(onnx_output(node, 0)), memory);
    const char *attention = path && lora_is_from_genai(model) ? strstr(path, ".attn.") : NULL;
    return attention ? arena_format(memory, "%.*s.self_%s", (int)(attention - path), path, attention + 1) : path;
}

/* A parameter that several layers read, because it is tied or merely equal, has the name of only one. */
static const char *alias_of(const onnx_model *model, const lora_site *site) {
    arena *memory = model->memory;
    if (lora_is_from_genai(model))
        return path_from_name(site->node->origin, memory);
    const char *alias =
        onnx_sole_use(site->weight) ? path_from_parameter(onnx_name(site->weight), "weight", memory) : "";
    return alias && !alias[0] && onnx_sole_use(site->bias) ? path_from_parameter(onnx_name(site->bias), "bias", memory)
                                                           : alias;
}

static bool has_folded_norm(const lora_site *site) {
    return strncmp(onnx_name(site->weight), "onnx::Conv", strlen("onnx::Conv")) == 0 ||
           strstr(onnx_name(site->weight), "BnFusion") || strstr(onnx_name(site->bias), "weight_bias") ||
           strstr(scopes_of(site->node), "batch_norm") ||
           (strncmp(site->node->origin, "node_Conv_", strlen("node_Conv_")) == 0 && !scopes_of(site->node)[0]);
}

static bool is_inside(const char *inner, const char *outer) {
    return strncmp(inner, outer, strlen(outer)) == 0 && inner[strlen(outer)] == '.';
}

rabbet_status lora_name_site(const onnx_model *model, lora_site *site, rabbet_error *error) {
    lora_module *module = &site->module;
    module->path = path_of_node(model, site->node);
    module->alias = alias_of(model, site);
    if (!module->path || !module->alias)
        return fail_memory(error);
    /* A parent that uses its child's weight, as MultiheadAttention does, is what the node is named after. */
    if (is_inside(module->alias, module->path))
        module->path = module->alias;
    if (strlen(module->path) > LIMIT_NAME_BYTES || strlen(module->alias) > LIMIT_NAME_BYTES)
        module->path = module->alias = "";
    module->names[0] = site->node->origin;
    module->names[1] = onnx_name(site->last->outputs[0]);
    module->names[2] = onnx_name(site->weight);
    module->is_doubtful = module->kind == LORA_CONVOLUTION && !strstr(onnx_name(site->weight), "weight");
    if (has_folded_norm(site))
        module->obstacle = "the export folded a BatchNorm into it, whose scale the adapter would miss; merge the "
                           "adapter in PyTorch, or export without folding";
    return RABBET_OK;
}

static bool add_trace(char *path, json_t *traces) {
    for (char *end = path; path && *end && (*end < '0' || *end > '9');) {
        end += strcspn(end, ".");
        char next = *end;
        *end = '\0';
        if (end - path <= LIMIT_NAME_BYTES && text_is_utf8(path) && json_object_set_new(traces, path, json_true()) != 0)
            return false;
        *end = next;
        end += next != '\0';
        if (end - path > LIMIT_NAME_BYTES)
            break;
    }
    return path != NULL;
}

rabbet_status lora_add_traces(const onnx_model *model, json_t *traces, rabbet_error *error) {
    bool complete = true;
    ONNX_EACH_NODE (node, model) {
        const onnx_values *weights = &node->graph->initializers;
        complete = complete && add_trace(path_of_node(model, node), traces);
        for (size_t i = 0; onnx_is_exit(node) && i < weights->count && complete; i++)
            complete = add_trace(path_from_parameter(onnx_name(weights->items[i]), "", model->memory), traces);
    }
    return complete ? RABBET_OK : fail_memory(error);
}
