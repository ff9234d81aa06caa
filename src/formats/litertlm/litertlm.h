/* LiteRT-LM's bundles: a language model's TFLite files, tokenizer and settings in one file, which is read in place. */
#ifndef RABBET_FORMATS_LITERTLM_LITERTLM_H
#define RABBET_FORMATS_LITERTLM_LITERTLM_H

#include "base/buffer.h"
#include "formats/format.h"

#define LITERTLM_DECODER "tf_lite_prefill_decode"
#define LITERTLM_EMBEDDER "tf_lite_embedder"
/** The decoder's input that the embedder fills. In the bundle's description, an input for tokens has its place. */
#define LITERTLM_EMBEDDINGS "embeddings"

typedef enum litertlm_section_type {
    LITERTLM_TFLITE = 3,
    LITERTLM_SENTENCEPIECE = 4,
    LITERTLM_SETTINGS = 5,
    LITERTLM_HUGGING_FACE = 6,
    LITERTLM_WEIGHTS = 7,
} litertlm_section_type;

enum {
    LITERTLM_MOST_SECTIONS = 256
};

typedef struct litertlm_section {
    unsigned type;
    mapping content;
    /** Each is "" if the section does not say. */
    const char *model_type;
    const char *backend_constraint;
} litertlm_section;

/** It points into the file. */
typedef struct litertlm_bundle {
    size_t count;
    litertlm_section sections[LITERTLM_MOST_SECTIONS];
} litertlm_bundle;

rabbet_status litertlm_read(mapping file, litertlm_bundle *out_bundle, rabbet_error *error);

/** The first section of that type and, unless that is NULL, `model_type`. NULL if there is none. */
const litertlm_section *litertlm_find(const litertlm_bundle *bundle, litertlm_section_type type,
                                      const char *model_type);

/** The version, the properties and the sections, for people. */
rabbet_status litertlm_list(mapping file, json_t **out_listing, rabbet_error *error);

/** Adds the tokenizer.json that a section of LITERTLM_HUGGING_FACE holds. */
rabbet_status litertlm_inflate(mapping section, buffer *out_text, rabbet_error *error);

/**
 * An object with those of these that the bundle has. A token is a string, or an array of ids.
 *   family, chat_template, least_runtime: strings          start_token, pad_token: tokens
 *   stop_tokens: an array of tokens                        suppressed_ids: an array
 *   max_tokens, cache_value: integers                      sampler: type, k, p, temperature and seed
 *   affixes: user, model and system, each a prefix and a suffix
 */
rabbet_status litertlm_read_settings(const litertlm_bundle *bundle, json_t **out_settings, rabbet_error *error);

/** The entry of an embedder that takes one int32 token to one row of embeddings; NULL if it has none. */
const signature *litertlm_embedder_entry(const entry_list *entries);

#endif
