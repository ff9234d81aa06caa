/* A bundle's settings for generating, from protobuf to JSON. */
#include "formats/litertlm/litertlm.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/wire.h"

#include <stdlib.h>

/* Field numbers. */
enum {
    START_TOKEN = 1,
    STOP_TOKENS = 2,
    AFFIXES = 3,
    SAMPLER = 4,
    MAX_TOKENS = 5,
    FAMILY = 6,
    CHAT_TEMPLATE = 7,
    SUPPRESSED = 9,
    CACHE_VALUE = 10,
    PAD_TOKEN = 13,
    LEAST_RUNTIME = 14
};
enum {
    TOKEN_IDS = 1,
    TOKEN_TEXT = 2,
    AFFIX_PREFIX = 1,
    AFFIX_SUFFIX = 2
};
enum {
    SAMPLER_TYPE = 1,
    SAMPLER_K = 2,
    SAMPLER_P = 3,
    SAMPLER_TEMPERATURE = 4,
    SAMPLER_SEED = 5
};

enum {
    MOST_SETTINGS_BYTES = 4 << 20
};

/* Each of these gives NULL for what is absent. Jansson takes only UTF-8, as protobuf does. */
static json_t *text_to_json(wire_message text) {
    json_t *string = text.size ? json_stringn((const char *)text.bytes, text.size) : NULL;
    *text.damaged |= text.size && (!string || memchr(text.bytes, '\0', text.size));
    return string;
}

static json_t *integer_to_json(wire_message message, uint32_t number) {
    return wire_integers(message, number, NULL, 0) ? json_integer((json_int_t)wire_integer(message, number)) : NULL;
}

static json_t *ids_to_json(wire_message message) {
    size_t count = wire_integers(message, 1, NULL, 0);
    int64_t *ids = count ? calloc(count, sizeof *ids) : NULL;
    json_t *array = ids ? json_sizes(ids, wire_integers(message, 1, ids, count)) : NULL;
    *message.damaged |= count && !array;
    free(ids);
    return array;
}

static json_t *token_to_json(wire_message token) {
    json_t *ids = ids_to_json(wire_child(token, TOKEN_IDS));
    return ids ? ids : text_to_json(wire_child(token, TOKEN_TEXT));
}

static json_t *affixes_to_json(wire_message affixes) {
    json_t *roles[3] = {0};
    for (uint32_t i = 0; affixes.size && i < COUNT_OF(roles); i++) {
        wire_message role = wire_child(affixes, i + 1);
        roles[i] = json_pack("{s:o*, s:o*}", "prefix", text_to_json(wire_child(role, AFFIX_PREFIX)), "suffix",
                             text_to_json(wire_child(role, AFFIX_SUFFIX)));
    }
    return affixes.size ? json_pack("{s:o, s:o, s:o}", "user", roles[0], "model", roles[1], "system", roles[2]) : NULL;
}

static json_t *sampler_to_json(wire_message sampler) {
    static const char *const types[] = {"unspecified", "top_k", "top_p", "greedy"};
    uint64_t type = wire_integer(sampler, SAMPLER_TYPE);
    float reals[] = {wire_float(sampler, SAMPLER_P), wire_float(sampler, SAMPLER_TEMPERATURE)};
    json_auto_t *decimals = sampler.size ? json_floats(reals, COUNT_OF(reals)) : NULL;
    return decimals ? json_pack("{s:s, s:i, s:O*, s:O*, s:o*}", "type", types[type < COUNT_OF(types) ? type : 0], "k",
                                (int)wire_integer(sampler, SAMPLER_K), "p", json_array_get(decimals, 0), "temperature",
                                json_array_get(decimals, 1), "seed", integer_to_json(sampler, SAMPLER_SEED))
                    : NULL;
}

static const char *family_name(wire_message family) {
    static const char *const names[] = {[1] = "generic", "Gemma 3n", "FunctionGemma", "Gemma 3",    "Qwen3",
                                        [7] = "Qwen2.5", "Gemma 4",  "FastVLM",       [11] = "LFM2"};
    for (uint32_t i = 1; i < COUNT_OF(names); i++)
        if (wire_child(family, i).bytes)
            return names[i];
    return NULL;
}

rabbet_status litertlm_read_settings(const litertlm_bundle *bundle, json_t **out_settings, rabbet_error *error) {
    const litertlm_section *section = litertlm_find(bundle, LITERTLM_SETTINGS, NULL);
    mapping content = section ? section->content : (mapping){0};
    if (content.size > MOST_SETTINGS_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the bundle's metadata has %zu bytes; the limit is %d", content.size,
                    MOST_SETTINGS_BYTES);
    bool damaged = false;
    wire_message all = {.bytes = content.bytes, .size = content.size, .damaged = &damaged};
    json_t *stops = json_array();
    WIRE_EACH(stop, all, STOP_TOKENS) {
        json_t *token = token_to_json(stop);
        stops = token ? json_push(stops, token) : stops;
    }
    json_auto_t *settings =
        json_pack("{s:s*, s:o*, s:o, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*}", "family",
                  family_name(wire_child(all, FAMILY)), "start_token", token_to_json(wire_child(all, START_TOKEN)),
                  "stop_tokens", stops, "pad_token", token_to_json(wire_child(all, PAD_TOKEN)), "suppressed_ids",
                  ids_to_json(wire_child(all, SUPPRESSED)), "max_tokens", integer_to_json(all, MAX_TOKENS), "sampler",
                  sampler_to_json(wire_child(all, SAMPLER)), "affixes", affixes_to_json(wire_child(all, AFFIXES)),
                  "chat_template", text_to_json(wire_child(all, CHAT_TEMPLATE)), "cache_value",
                  integer_to_json(all, CACHE_VALUE), "least_runtime", text_to_json(wire_child(all, LEAST_RUNTIME)));
    if (damaged)
        return fail(error, RABBET_CORRUPT_MODEL, "the bundle's metadata is damaged");
    *out_settings = json_incref(settings);
    return settings ? RABBET_OK : fail_memory(error);
}
