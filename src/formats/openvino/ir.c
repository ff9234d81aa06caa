/* Describing an OpenVINO IR model: XML layers and edges, with the weights in a .bin file beside it. */
#include "formats/format.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "tensor/dtype.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    rabbet_dtype dtype;
} precisions[] = {
    {"BOOL", RABBET_BOOL},
    {"FP16", RABBET_FLOAT16},
    {"BF16", RABBET_BFLOAT16},
    {"FP32", RABBET_FLOAT32},
    {"FP64", RABBET_FLOAT64},
    {"I4", RABBET_INT4},
    {"I8", RABBET_INT8},
    {"I16", RABBET_INT16},
    {"I32", RABBET_INT32},
    {"I64", RABBET_INT64},
    {"U2", RABBET_UINT2},
    {"U4", RABBET_UINT4},
    {"U8", RABBET_UINT8},
    {"U16", RABBET_UINT16},
    {"U32", RABBET_UINT32},
    {"U64", RABBET_UINT64},
    {"F8E4M3", RABBET_FLOAT8_E4M3FN},
    {"F8E5M2", RABBET_FLOAT8_E5M2},
    {"F4E2M1", RABBET_FLOAT4_E2M1},
    {"F8E8M0", RABBET_FLOAT8_E8M0},
};

typedef struct element {
    const char *tag;
    /** Names and values in turn, ending with NULL. */
    const char **attributes;
    /** The start of its text, which is enough for a number. */
    char text[24];
    struct element *parent;
    struct element *first_child;
    struct element *last_child;
    struct element *next;
} element;

typedef struct document {
    XML_Parser parser;
    arena memory;
    element root;
    element *open;
    unsigned depth;
    rabbet_status stopped;
} document;

static void stop(document *xml, rabbet_status status) {
    xml->stopped = status;
    XML_StopParser(xml->parser, XML_FALSE);
}

static element *copy_element(arena *memory, const char *tag, const char **attributes) {
    size_t count = 0;
    while (attributes[count])
        count++;
    element *copy = arena_array(memory, 1, sizeof *copy);
    if (!copy)
        return NULL;
    copy->tag = arena_string(memory, tag);
    copy->attributes = arena_array(memory, count + 1, sizeof *attributes);
    for (size_t i = 0; copy->attributes && i < count; i++) {
        copy->attributes[i] = arena_string(memory, attributes[i]);
        if (!copy->attributes[i])
            return NULL;
    }
    return copy->tag && copy->attributes ? copy : NULL;
}

static void on_start(void *user, const char *tag, const char **attributes) {
    document *xml = user;
    element *child = copy_element(&xml->memory, tag, attributes);
    if (!child || ++xml->depth > LIMIT_NESTING) {
        stop(xml, child ? RABBET_LIMIT_EXCEEDED : RABBET_OUT_OF_MEMORY);
        return;
    }
    child->parent = xml->open;
    *(xml->open->last_child ? &xml->open->last_child->next : &xml->open->first_child) = child;
    xml->open->last_child = child;
    xml->open = child;
}

static void on_end(void *user, const char *tag) {
    (void)tag;
    document *xml = user;
    if (xml->stopped == RABBET_OK) {
        xml->open = xml->open->parent;
        xml->depth--;
    }
}

static void on_text(void *user, const char *text, int length) {
    element *open = ((document *)user)->open;
    strncat(open->text, text, size_min((size_t)length, sizeof open->text - 1 - strlen(open->text)));
}

static rabbet_status parse(document *xml, mapping file, rabbet_error *error) {
    if (file.size > INT32_MAX / 2)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the XML has %zu bytes; the limit is 1 GiB", file.size);
    xml->open = &xml->root;
    xml->parser = XML_ParserCreate(NULL);
    if (!xml->parser)
        return fail_memory(error);
    XML_SetUserData(xml->parser, xml);
    XML_SetElementHandler(xml->parser, on_start, on_end);
    XML_SetCharacterDataHandler(xml->parser, on_text);
    if (XML_Parse(xml->parser, (const char *)file.bytes, (int)file.size, XML_TRUE) == XML_STATUS_OK)
        return RABBET_OK;
    if (xml->stopped == RABBET_LIMIT_EXCEEDED)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the XML is nested more than %d deep", LIMIT_NESTING);
    if (xml->stopped != RABBET_OK)
        return fail_memory(error);
    return fail(error, RABBET_CORRUPT_MODEL, "the XML is cut short or damaged at line %lu: %s",
                XML_GetCurrentLineNumber(xml->parser), XML_ErrorString(XML_GetErrorCode(xml->parser)));
}

static const char *attribute(const element *node, const char *name) {
    for (const char **pair = node ? node->attributes : NULL; pair && *pair; pair += 2)
        if (strcmp(*pair, name) == 0)
            return pair[1];
    return "";
}

static const element *next_named(const element *node, const char *tag) {
    while (node && strcmp(node->tag, tag) != 0)
        node = node->next;
    return node;
}

static const element *child(const element *node, const char *tag) {
    return node ? next_named(node->first_child, tag) : NULL;
}

typedef struct keyed_element {
    const char *key;
    const element *node;
} keyed_element;

typedef struct element_index {
    keyed_element *items;
    size_t count;
} element_index;

static rabbet_status index_children(const element *parent, const char *key, arena *memory, element_index *index,
                                    rabbet_error *error) {
    for (const element *node = parent->first_child; node; node = node->next) {
        index->items = arena_grow(memory, index->items, index->count, sizeof *index->items);
        if (!index->items)
            return fail_memory(error);
        index->items[index->count++] = (keyed_element){attribute(node, key), node};
    }
    if (index->count)
        qsort(index->items, index->count, sizeof *index->items, text_compare);
    return RABBET_OK;
}

static keyed_element *find_keyed(const element_index *index, const char *key) {
    return index->count ? bsearch(&key, index->items, index->count, sizeof *index->items, text_compare) : NULL;
}

static const element *look_up(const element_index *index, const char *key) {
    const keyed_element *found = find_keyed(index, key);
    return found ? found->node : NULL;
}

/* Names are separated by commas, and a backslash escapes a comma inside one. Returns where the next one starts. */
static const char *copy_name(const char *names, char *name) {
    for (; *names && *names != ','; names++) {
        names += names[0] == '\\' && names[1] == ',';
        *name++ = *names;
    }
    *name = '\0';
    return names + (*names == ',');
}

/* A converted PyTorch model has names such as "45,attention_mask". People know the one that its layer has too. */
static const char *choose_name(const char *names, const char *layer_name, arena *memory) {
    char *name = arena_string(memory, names);
    if (!name || !names[0])
        return name ? layer_name : NULL;
    for (const char *rest = names; *rest;) {
        rest = copy_name(rest, name);
        if (strcmp(name, layer_name) == 0)
            return layer_name;
    }
    copy_name(names, name);
    return name;
}

/* `source` is the port that makes the tensor, and `layer` the Parameter or Result. */
static rabbet_status add_port(signature *ports, port_list *list, arena *memory, const element *layer,
                              const element *source, rabbet_error *error) {
    if (!source)
        return fail(error, RABBET_CORRUPT_MODEL, "layer '%.200s' is not connected", attribute(layer, "name"));
    const char *names =
        attribute(layer, "output_names")[0] ? attribute(layer, "output_names") : attribute(source, "names");
    rabbet_dtype dtype = RABBET_DTYPE_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(precisions); i++)
        if (strcmp(precisions[i].name, attribute(source, "precision")) == 0)
            dtype = precisions[i].dtype;
    size_t rank = 0;
    for (const element *size = child(source, "dim"); size; size = next_named(size->next, "dim"))
        rank++;
    /* A port of unknown rank looks like a scalar. Only a Parameter's own data tells them apart. */
    bool is_input = list == &ports->inputs;
    bool unranked = is_input ? strcmp(attribute(child(layer, "data"), "shape"), "...") == 0 : rank == 0;
    const char *name = choose_name(names, attribute(layer, "name"), memory);
    if (!name)
        return fail_memory(error);
    port *added;
    TRY(port_list_add(list, memory, name, dtype, unranked ? RABBET_UNKNOWN_RANK : rank, &added, error));
    size_t axis = 0;
    for (const element *size = child(source, "dim"); size && !unranked; size = next_named(size->next, "dim"))
        TRY(port_set_dimension(added, memory, axis++, strtoll(size->text, NULL, 10), NULL, error));
    if (!dtype && (is_input || strcmp(attribute(source, "precision"), "UNSPECIFIED") != 0))
        return signature_add_obstacle(ports, memory, added->info.name, "of another type", error);
    return RABBET_OK;
}

typedef struct wiring {
    arena *memory;
    /** By their id, and by the layer that they lead to. */
    element_index layers, edges;
    /** The ports of each of `layers`, once a Result has asked for one. */
    element_index *outputs;
} wiring;

static rabbet_status add_result(signature *ports, arena *memory, const element *result, const wiring *net,
                                rabbet_error *error) {
    const element *edge = look_up(&net->edges, attribute(result, "id"));
    keyed_element *layer = edge ? find_keyed(&net->layers, attribute(edge, "from-layer")) : NULL;
    element_index *outputs = layer ? &net->outputs[layer - net->layers.items] : &(element_index){0};
    if (layer && !outputs->count && child(layer->node, "output"))
        TRY(index_children(child(layer->node, "output"), "id", net->memory, outputs, error));
    return add_port(ports, &ports->outputs, memory, result, look_up(outputs, attribute(edge, "from-port")), error);
}

/* The end of the furthest constant, those in the bodies of loops included. */
static uint64_t weights_end(const element *node) {
    uint64_t end = 0;
    if (strcmp(node->tag, "data") == 0 && strcmp(attribute(node->parent, "type"), "Const") == 0)
        end = strtoull(attribute(node, "offset"), NULL, 10) + strtoull(attribute(node, "size"), NULL, 10);
    for (node = node->first_child; node; node = node->next)
        end = size_max(end, weights_end(node));
    return end;
}

static rabbet_status read_net(document *xml, arena *memory, description *model, rabbet_error *error) {
    const element *net = child(&xml->root, "net");
    if (!child(net, "layers") || !child(net, "edges"))
        return fail(error, RABBET_CORRUPT_MODEL, "the XML has no layers and edges: it is not an OpenVINO IR model");
    wiring wires = {.memory = &xml->memory};
    TRY(index_children(child(net, "layers"), "id", wires.memory, &wires.layers, error));
    TRY(index_children(child(net, "edges"), "to-layer", wires.memory, &wires.edges, error));
    wires.outputs = arena_array(wires.memory, wires.layers.count, sizeof *wires.outputs);
    if (!wires.outputs)
        return fail_memory(error);
    model->node_count = wires.layers.count;
    signature *ports;
    TRY(description_add_entry(model, memory, NULL, &ports, error));
    for (const element *layer = child(net, "layers")->first_child; layer; layer = layer->next) {
        const char *type = attribute(layer, "type");
        ports->has_variables |= strcmp(type, "ReadValue") == 0;
        if (strcmp(type, "Parameter") == 0)
            TRY(add_port(ports, &ports->inputs, memory, layer, child(child(layer, "output"), "port"), error));
        else if (strcmp(type, "Result") == 0)
            TRY(add_result(ports, memory, layer, &wires, error));
    }
    uint64_t needed_bytes = weights_end(net);
    return needed_bytes ? description_add_file(model, memory, "", needed_bytes, error) : RABBET_OK;
}

static bool matches(mapping file) {
    char start[512] = "";
    memcpy(start, file.bytes, size_min(file.size, sizeof start - 1));
    return start[strspn(start, "\xef\xbb\xbf \t\r\n")] == '<' && strstr(start, "<net");
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    document xml = {0};
    rabbet_status status = parse(&xml, file, error);
    if (status == RABBET_OK)
        status = read_net(&xml, memory, out, error);
    XML_ParserFree(xml.parser);
    arena_free(&xml.memory);
    return status;
}

const model_format openvino_ir_format = {
    .name = "openvino-ir", .matches = matches, .describe = describe, .weights_suffix = ".bin"};
