/* Reading the settings for generating from the configs that come with a model. */
#include "generate/generator.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/companion.h"

static void take_number(const json_t *config, const char *key, double *number) {
    if (json_is_number(json_object_get(config, key)))
        *number = json_number_value(json_object_get(config, key));
}

/* One id, or a list. */
static void take_ids(const json_t *given, buffer *ids) {
    for (size_t i = 0; i < (json_is_array(given) ? json_array_size(given) : 1); i++) {
        const json_t *id = json_is_array(given) ? json_array_get(given, i) : given;
        if (json_is_integer(id))
            buffer_add(ids, &(int64_t){json_integer_value(id)}, sizeof(int64_t));
    }
}

static void take_settings(const json_t *config, generation_defaults *out) {
    static const char *const lengths[] = {"n_positions", "max_position_embeddings", "context_length"};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (json_integer_value(json_object_get(config, lengths[i])) > 0)
            out->context_length = (uint64_t)json_integer_value(json_object_get(config, lengths[i]));
    /* Every file's end tokens count, since one often lists the end of a text and another the end of a turn. */
    take_ids(json_object_get(config, "eos_token_id"), &out->end_tokens);
    out->samples = json_flag(config, "do_sample", out->samples);
    take_number(config, "repetition_penalty", &out->settings.repeat_penalty);
    take_number(config, "temperature", &out->settings.temperature);
    take_number(config, "top_p", &out->settings.top_p);
    take_number(config, "min_p", &out->settings.min_p);
    const json_t *top_k = json_object_get(config, "top_k");
    if (json_is_integer(top_k))
        out->settings.top_k = json_integer_value(top_k) > 0 ? (uint64_t)json_integer_value(top_k) : 0;
}

/* A bundle's format cannot tell 0 from a setting that was left out. */
static void take_bundle(const json_t *settings, generation_defaults *out) {
    const json_t *stops = json_object_get(settings, "stop_strings");
    const json_t *chooser = json_object_get(settings, "sampler");
    json_int_t length = json_integer_value(json_object_get(settings, "max_tokens"));
    json_int_t top_k = json_integer_value(json_object_get(chooser, "k"));
    double top_p = json_number_value(json_object_get(chooser, "p"));
    double temperature = json_number_value(json_object_get(chooser, "temperature"));
    take_ids(json_object_get(settings, "end_tokens"), &out->end_tokens);
    take_ids(json_object_get(settings, "suppressed_ids"), &out->suppressed);
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const char *stop = json_string_value(json_array_get(stops, i));
        buffer_add(&out->stops, stop, stop[0] ? strlen(stop) + 1 : 0);
    }
    out->context_length = length > 0 ? (uint64_t)length : 0;
    out->samples = temperature > 0 && strncmp(json_text_at(chooser, "type"), "top_", strlen("top_")) == 0;
    out->settings.temperature = temperature > 0 ? temperature : 1;
    out->settings.top_k = top_k > 0 ? (uint64_t)top_k : 0;
    out->settings.top_p = top_p > 0 && strcmp(json_text_at(chooser, "type"), "top_p") == 0 ? top_p : 1;
    out->has_seed = json_object_get(chooser, "seed");
    out->seed = (uint64_t)json_integer_value(json_object_get(chooser, "seed"));
}

rabbet_status defaults_read(const char *model_path, const rabbet_tokenizer *tokenizer, generation_defaults *out,
                            rabbet_error *error) {
    /* A later file outranks an earlier one. Each has settings at its top, or in one of the sections. */
    static const char *const files[] = {"config.json", "generation_config.json", "genai_config.json"};
    static const char *const sections[] = {"text_config", "model", "search"};
    *out = (generation_defaults){.settings = {.repeat_penalty = 1, .temperature = 1, .top_p = 1}};
    if (tokenizer && tokenizer->generation)
        take_bundle(tokenizer->generation, out);
    for (size_t i = 0; model_path && i < COUNT_OF(files); i++) {
        json_auto_t *config = NULL;
        TRY(companion_read(model_path, files[i], &config, error));
        take_settings(config, out);
        for (size_t j = 0; j < COUNT_OF(sections); j++)
            take_settings(json_object_get(config, sections[j]), out);
    }
    int64_t end =
        tokenizer ? rabbet_tokenizer_find(tokenizer, json_text_at(tokenizer->special_tokens, "eos_token")) : NO_TOKEN;
    buffer_add(&out->end_tokens, &end, end == NO_TOKEN ? 0 : sizeof end);
    return out->end_tokens.failed || out->suppressed.failed || out->stops.failed ? fail_memory(error) : RABBET_OK;
}
