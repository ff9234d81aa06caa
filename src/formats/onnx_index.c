/* Looking things up in an ONNX graph by name. */
#include "formats/onnx_index.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct onnx_weight {
    const char *name;
    const Onnx__Tensor *tensor;
};

typedef struct builder {
    arena *memory;
    onnx_index *index;
} builder;

static rabbet_status add_link(arena *memory, onnx_link **links, size_t *count, onnx_link link, rabbet_error *error) {
    if (!link.name || !link.name[0])
        return RABBET_OK;
    *links = arena_grow(memory, *links, *count, sizeof link);
    if (!*links)
        return fail_memory(error);
    (*links)[(*count)++] = link;
    return RABBET_OK;
}

static rabbet_status add_uses(ProtobufCMessage *message, void *user, rabbet_error *error) {
    const builder *state = user;
    onnx_index *index = state->index;
    const Onnx__Graph *graph = (const Onnx__Graph *)message;
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t slot = 0; slot < graph->node[i]->n_input; slot++)
            TRY(add_link(state->memory, &index->uses, &index->use_count,
                         (onnx_link){graph->node[i]->input[slot], graph->node[i], slot}, error));
    for (size_t i = 0; i < graph->n_output; i++)
        TRY(add_link(state->memory, &index->uses, &index->use_count, (onnx_link){graph->output[i]->name, NULL, i},
                     error));
    return RABBET_OK;
}

rabbet_status onnx_index_build(Onnx__Graph *graph, arena *memory, onnx_index *out_index, rabbet_error *error) {
    onnx_index *index = out_index;
    *index = (onnx_index){.weights = arena_array(memory, graph->n_initializer, sizeof *index->weights)};
    if (!index->weights)
        return fail_memory(error);
    TRY(onnx_visit(&graph->base, &onnx__graph__descriptor, add_uses, &(builder){memory, index}, error));
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t slot = 0; slot < graph->node[i]->n_output; slot++)
            TRY(add_link(memory, &index->producers, &index->producer_count,
                         (onnx_link){graph->node[i]->output[slot], graph->node[i], slot}, error));
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (graph->initializer[i]->name)
            index->weights[index->weight_count++] =
                (struct onnx_weight){graph->initializer[i]->name, graph->initializer[i]};
    if (index->use_count)
        qsort(index->uses, index->use_count, sizeof *index->uses, text_compare);
    if (index->producer_count)
        qsort(index->producers, index->producer_count, sizeof *index->producers, text_compare);
    qsort(index->weights, index->weight_count, sizeof *index->weights, text_compare);
    return RABBET_OK;
}

/* The first use whose name is not before `name`, or with `after` the first that is past it. */
static size_t find_bound(const onnx_index *index, const char *name, bool after) {
    size_t low = 0;
    for (size_t high = index->use_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(index->uses[middle].name, name) < (int)after)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const onnx_link *onnx_uses(const onnx_index *index, const char *name, size_t *out_count) {
    size_t first = find_bound(index, name, false);
    *out_count = find_bound(index, name, true) - first;
    return *out_count ? &index->uses[first] : NULL;
}

const onnx_link *onnx_sole_use(const onnx_index *index, const char *name) {
    size_t count;
    const onnx_link *first = onnx_uses(index, name, &count);
    return count == 1 ? first : NULL;
}

const onnx_link *onnx_producer(const onnx_index *index, const char *name) {
    return index->producer_count
               ? bsearch(&name, index->producers, index->producer_count, sizeof(onnx_link), text_compare)
               : NULL;
}

const Onnx__Tensor *onnx_constant(const onnx_index *index, const char *name) {
    const struct onnx_weight *weight =
        bsearch(&name, index->weights, index->weight_count, sizeof *weight, text_compare);
    if (weight)
        return weight->tensor;
    const onnx_link *maker = onnx_producer(index, name);
    const Onnx__Attribute *value =
        maker && onnx_node_is(maker->node, "", "Constant") ? onnx_attribute(maker->node, "value") : NULL;
    return value ? value->t : NULL;
}

bool onnx_node_is(const Onnx__Node *node, const char *domain, const char *op_type) {
    if (!node || !node->op_type)
        return false;
    const char *own = node->domain && strcmp(node->domain, "ai.onnx") != 0 ? node->domain : "";
    return strcmp(node->op_type, op_type) == 0 && strcmp(own, domain) == 0;
}

/* Here and below, NULL is the maker of a graph's input: a node with nothing. */
const char *onnx_input(const Onnx__Node *node, size_t slot) {
    return node && slot < node->n_input ? node->input[slot] : "";
}

const char *onnx_output(const Onnx__Node *node, size_t slot) {
    return node && slot < node->n_output ? node->output[slot] : "";
}

const Onnx__Attribute *onnx_attribute(const Onnx__Node *node, const char *name) {
    for (size_t i = 0; node && i < node->n_attribute; i++)
        if (node->attribute[i]->name && strcmp(node->attribute[i]->name, name) == 0)
            return node->attribute[i];
    return NULL;
}

int64_t onnx_int_attribute(const Onnx__Node *node, const char *name, int64_t otherwise) {
    const Onnx__Attribute *found = onnx_attribute(node, name);
    return found ? found->i : otherwise;
}

float onnx_float_attribute(const Onnx__Node *node, const char *name, float otherwise) {
    const Onnx__Attribute *found = onnx_attribute(node, name);
    return found ? found->f : otherwise;
}

bool onnx_text_attribute_is(const Onnx__Node *node, const char *name, const char *text, const char *otherwise) {
    const Onnx__Attribute *found = onnx_attribute(node, name);
    return found ? found->s.len == strlen(text) && memcmp(found->s.data, text, found->s.len) == 0
                 : strcmp(otherwise, text) == 0;
}

bool onnx_attributes_are_known(const Onnx__Node *node, const char *const *known) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__Attribute *item = node->attribute[i];
        if (!item->name || !(text_in_list(item->name, known) || (item->type == ONNX_INT_ATTRIBUTE && item->i == 0)))
            return false;
    }
    return true;
}
