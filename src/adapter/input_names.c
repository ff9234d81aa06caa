/* The families of names for LoRA inputs. */
#include "adapter/input_names.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

enum {
    OUTPUT_PROJECTION = 3
};

/* Lists of attention projections are all in this order. */
static const char *const letters[] = {"q", "k", "v", "o", NULL};
static const char *const words[] = {"query", "key", "value", "post", NULL};
static const char *const einsums[] = {"q", "k", "v", "attn_vec_einsum", NULL};
static const char *const audio_modules[] = {"attn_q", "attn_k", "attn_v",      "attn_o",    "ff1_l1",      "ff1_l2",
                                            "ff2_l1", "ff2_l2", "lconv_start", "lconv_end", "output_proj", NULL};
static const char *const a_and_b[] = {"a", "b", NULL};
static const char *const left_and_right[] = {"left", "right", NULL};

typedef struct name_family {
    /** '@' stands for a module, '%' for a side and '#' for the number of a layer. */
    const char *form;
    const char *const *modules;
    /** Left and right both have the rank first, and the output projection's A is on the right. */
    const char *const *sides;
    bool has_paths;
} name_family;

static const name_family families[] = {
    {"@_w_prime_%_#", words, left_and_right, true},
    {"@_w_prime_%#", words, left_and_right, true},
    {"transformer.layer_#.attn.@.w_prime_%", einsums, left_and_right, true},
    {"lora_atten_@_%_prime_weight_#", letters, a_and_b, true},
    {"lora_audio_@_%_weight_#", audio_modules, a_and_b, false},
};

/* ONNX graphs put these after the module's own path. */
static const struct {
    const char *text;
    lora_side side;
} suffixes[] = {
    {".lora_A.weight", LORA_A},
    {".lora_B.weight", LORA_B},
    {".lora_A.MatMul.weight", LORA_A},
    {".lora_B.MatMul.weight", LORA_B},
};

typedef struct name_parts {
    lora_side side;
    bool rank_first;
    /** NULL for a name with a suffix. */
    const name_family *family;
    size_t module;
    /** The layer's number in a family, or what comes before a suffix. */
    const char *span;
    size_t span_length;
} name_parts;

/** The length of the choice that `text` starts with, or 0. */
static size_t match_choice(const char *text, const char *const *choices, size_t *out_index) {
    for (*out_index = 0; choices[*out_index]; ++*out_index) {
        size_t length = strlen(choices[*out_index]);
        if (strncmp(text, choices[*out_index], length) == 0)
            return length;
    }
    return 0;
}

static bool match_family(const name_family *family, const char *name, name_parts *out_parts) {
    *out_parts = (name_parts){.family = family};
    size_t side = 0;
    for (const char *form = family->form; *form; form++) {
        size_t length = *name == *form;
        if (*form == '@') {
            length = match_choice(name, family->modules, &out_parts->module);
        } else if (*form == '%') {
            length = match_choice(name, family->sides, &side);
        } else if (*form == '#') {
            length = strspn(name, "0123456789");
            out_parts->span = name;
            out_parts->span_length = length;
        }
        if (!length)
            return false;
        name += length;
    }
    bool left_right = family->sides == left_and_right;
    size_t side_of_a = left_right && out_parts->module == OUTPUT_PROJECTION;
    out_parts->side = side == side_of_a ? LORA_A : LORA_B;
    out_parts->rank_first = left_right || out_parts->side == LORA_B;
    return !*name;
}

static name_parts split_name(const char *name) {
    name_parts parts;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (match_family(&families[i], name, &parts))
            return parts;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (text_ends_with(name, suffixes[i].text) && strlen(name) > strlen(suffixes[i].text))
            return (name_parts){.side = suffixes[i].side,
                                .rank_first = suffixes[i].side == LORA_B,
                                .span = name,
                                .span_length = strlen(name) - strlen(suffixes[i].text)};
    bool is_factor = name_has_word(name, "lora_a") || name_has_word(name, "lora_b");
    return (name_parts){.side = is_factor ? LORA_EITHER : LORA_NEITHER};
}

lora_side input_name_side(const char *name) {
    return split_name(name).side;
}

rabbet_status input_name_parse(const char *name, arena *memory, input_name *out_parsed, rabbet_error *error) {
    name_parts parts = split_name(name);
    *out_parsed = (input_name){.side = parts.side, .rank_first = parts.rank_first};
    if (!parts.span || (parts.family && !parts.family->has_paths))
        return RABBET_OK;
    int length = (int)parts.span_length;
    out_parsed->path =
        parts.family ? arena_format(memory, "layers.%.*s.self_attn.%s_proj", length, parts.span, letters[parts.module])
                     : arena_format(memory, "%.*s", length, parts.span);
    return out_parsed->path ? RABBET_OK : fail_memory(error);
}
