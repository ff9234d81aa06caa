/* Describing a bundle. Its entries are its decoder's, and take tokens even where an embedder must run first. */
#include "formats/litertlm/litertlm.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/impostor.h"

#include <strings.h>

static bool matches(mapping file) {
    return file_has_magic(file, 0, "LITERTLM");
}

static rabbet_status check_tflite(const litertlm_section *section, rabbet_error *error) {
    return tflite_format.matches(section->content)
               ? RABBET_OK
               : fail(error, RABBET_CORRUPT_MODEL, "the section %s is not a TFLite model", section->model_type);
}

const signature *litertlm_embedder_entry(const entry_list *entries) {
    for (const signature *entry = entries->items; entry < entries->items + entries->count; entry++) {
        if (entry->obstacle || entry->inputs.count != 1 || entry->outputs.count != 1)
            continue;
        const rabbet_port *token = entry->inputs.ports[0];
        size_t size;
        if (token->dtype == RABBET_INT32 && shape_byte_size(token->dtype, token->rank, token->shape, &size) &&
            size == sizeof(int32_t))
            return entry;
    }
    return NULL;
}

/* False if the embedder does not give what the entry takes. */
static bool take_tokens(signature *entry, port *input, const signature *embedder) {
    const rabbet_port *row = embedder ? embedder->outputs.ports[0] : NULL;
    if (!row || input->info.rank != 3 || row->rank != 3 || row->dtype != input->info.dtype || row->channel_count ||
        input->info.channel_count || input->shape[0] != 1 || input->shape[1] < 1 || input->shape[2] < 1 ||
        row->shape[0] != 1 || row->shape[1] != 1 || row->shape[2] != input->shape[2])
        return false;
    input->info.name = "tokens";
    input->info.dtype = RABBET_INT32;
    input->info.rank = 2;
    input->table_size = port_at(&embedder->inputs, 0)->table_size;
    entry->rounding |= embedder->rounding;
    return true;
}

static rabbet_status put_embedder_first(const litertlm_section *section, arena *memory, entry_list *entries,
                                        const char **obstacle, rabbet_error *error) {
    description embedder = {0};
    if (section) {
        TRY(check_tflite(section, error));
        rabbet_status status = format_describe(&tflite_format, section->content, memory, &embedder, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "its embedder");
    }
    const signature *lookup = section ? litertlm_embedder_entry(&embedder.entries) : NULL;
    for (size_t i = 0; i < entries->count; i++) {
        const port_list *inputs = &entries->items[i].inputs;
        for (size_t j = 0; j < inputs->count; j++)
            if (strcmp(inputs->ports[j]->name, LITERTLM_EMBEDDINGS) == 0 &&
                !take_tokens(&entries->items[i], port_at(inputs, j), lookup) && !*obstacle)
                *obstacle = section ? "the bundle's embedder does not take one token to its decoder's embeddings"
                                    : "the bundle's decoder takes embeddings, and it has no " LITERTLM_EMBEDDER;
    }
    return RABBET_OK;
}

/* Sections for vision, audio and drafting tokens are not needed to go from text to text. */
static rabbet_status find_obstacle(const litertlm_bundle *bundle, const litertlm_section *decoder, arena *memory,
                                   const char **out_obstacle, rabbet_error *error) {
    static const char *const lacking[] = {"tf_lite_per_layer_embedder", "tf_lite_aux"};
    json_auto_t *settings = NULL;
    TRY(litertlm_read_settings(bundle, &settings, error));
    const char *backends = decoder->backend_constraint;
    const char *need = NULL;
    const char *detail = "";
    if (json_integer_value(json_object_get(settings, "cache_value")))
        need = "caches that do not start at zero (kv_cache_init_value)";
    if (litertlm_find(bundle, LITERTLM_WEIGHTS, LITERTLM_DECODER) ||
        litertlm_find(bundle, LITERTLM_WEIGHTS, LITERTLM_EMBEDDER))
        need = "weights in a section of their own (tflite_weights)";
    for (size_t i = 0; i < COUNT_OF(lacking); i++)
        need = litertlm_find(bundle, LITERTLM_TFLITE, lacking[i]) ? lacking[i] : need;
    if (backends[0] && !strcasestr(backends, "cpu") && !strcasestr(backends, "gpu")) {
        need = "LiteRT-LM's backend ";
        detail = backends;
    }
    *out_obstacle = need ? arena_format(memory, "the bundle needs %s%.100s, which rabbet lacks", need, detail) : NULL;
    return *out_obstacle || !need ? RABBET_OK : fail_memory(error);
}

/* It can still be listed. */
static rabbet_status describe_without_decoder(const litertlm_bundle *bundle, arena *memory, description *out,
                                              rabbet_error *error) {
    const litertlm_section *other = litertlm_find(bundle, LITERTLM_TFLITE, NULL);
    signature *entry;
    TRY(description_add_entry(out, memory, "", &entry, error));
    entry->obstacle = arena_format(memory, "the bundle has no section " LITERTLM_DECODER "%s%.100s",
                                   other ? ", and rabbet cannot run its " : "", other ? other->model_type : "");
    return entry->obstacle ? RABBET_OK : fail_memory(error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    litertlm_bundle bundle;
    const char *obstacle;
    TRY(litertlm_read(file, &bundle, error));
    const litertlm_section *decoder = litertlm_find(&bundle, LITERTLM_TFLITE, LITERTLM_DECODER);
    if (!decoder)
        return describe_without_decoder(&bundle, memory, out, error);
    TRY(check_tflite(decoder, error));
    TRY(tflite_format.describe(decoder->content, memory, out, error));
    TRY(find_obstacle(&bundle, decoder, memory, &obstacle, error));
    TRY(put_embedder_first(litertlm_find(&bundle, LITERTLM_TFLITE, LITERTLM_EMBEDDER), memory, &out->entries, &obstacle,
                           error));
    for (size_t i = 0; obstacle && i < out->entries.count; i++)
        out->entries.items[i].obstacle = obstacle;
    return RABBET_OK;
}

const model_format litertlm_format = {
    .name = "litertlm", .matches = matches, .describe = describe, .usual_entry = "decode"};
