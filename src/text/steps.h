/* The steps of a tokenizer: its normalisers, pre-tokenisers and decoders.
 *
 * Each entry of the file becomes one or more steps. A step rewrites a piece of text, splits it, or decodes it.
 */
#ifndef RABBET_TEXT_STEPS_H
#define RABBET_TEXT_STEPS_H

#include "base/json.h"
#include "text/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MOST_STEPS = 32
};

/** What becomes of a delimiter. */
typedef enum split_behavior {
    SPLIT_REMOVED,
    SPLIT_ISOLATED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} split_behavior;

/** What steps share during one call. Zero is ready for use. */
typedef struct step_context {
    pcre2_match_data *match;
    /** The piece in hand starts with what the whole text did. A rewrite that drops that clears this. */
    bool is_first;
    /** PCRE2's code for a search that could not be finished, or 0. */
    int search_failure;
} step_context;

typedef struct step step;
typedef struct rabbet_detokenizer rabbet_detokenizer;
typedef void step_rewrite(const step *self, step_context *context, text_view text, buffer *out);
/** Takes one piece. At the end of the text, a step that holds something back gets a view of NULL. */
typedef void step_decode(rabbet_detokenizer *stream, size_t index, text_view piece);

struct step {
    /** A step with neither of these splits at its pattern. */
    step_rewrite *rewrite;
    step_decode *decode;
    pcre2_code *pattern;
    /** What is prepended, put in place of a match, or stripped; or SentencePiece's character map. */
    text_view content;
    split_behavior behavior;
    /** The pattern finds the words, and not the delimiters. */
    bool inverts;
    utf8proc_option_t form;
    /** How many characters a Strip takes from each end. */
    size_t from_start;
    size_t from_end;
    /** The flag of a Metaspace or a WordPiece decoder: to drop the first mark, or to clean up spaces. */
    bool tidies;
    /** For a decoder: an earlier step has joined the tokens, so its pieces are parts of one text. */
    bool follows_fuse;
};

typedef struct step_list {
    arena memory;
    step steps[MOST_STEPS];
    size_t count;
} step_list;

typedef struct step_kind step_kind;
typedef rabbet_status step_reader(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error);

/** A row for one "type" of the file. */
struct step_kind {
    const char *name;
    /** NULL if the entry has no settings, so that the two fields below are all of it. */
    step_reader *read;
    step usual;
    const char *regex;
};

/* Each table ends with a row of zeros. */
extern const step_kind normalizer_kinds[], pre_tokenizer_kinds[], decoder_kinds[];

/** Reads null, one entry, or a Sequence that has its entries under `plural`. `role` names them in messages. */
rabbet_status steps_read(const json_t *entry, const step_kind *kinds, const char *role, const char *plural,
                         step_list *list, rabbet_error *error);
/** Copies the step's content, and compiles `regex` into its pattern unless that is a view of NULL. */
rabbet_status steps_add(step_list *list, step added, text_view regex, bool is_literal, rabbet_error *error);
/** The same, with the entry's "pattern", which is {"String": ...} or {"Regex": ...}. */
rabbet_status steps_add_with_pattern(step_list *list, step added, const json_t *entry, rabbet_error *error);
/** SentencePiece's character map, which Hugging Face applies to one cluster of graphemes at a time. */
rabbet_status steps_add_character_map(step_list *list, text_view map, bool by_clusters, rabbet_error *error);
void steps_free(step_list *list);

#define NO_REGEX ((text_view){0})

/** Finds the first match that is not empty, from `from` on. */
bool step_search(const step *self, step_context *context, text_view text, size_t from, size_t *out_start,
                 size_t *out_end);
/** Frees the context, and gives the failure that it has met, if any. */
rabbet_status step_context_end(step_context *context, rabbet_error *error);

/** Puts the step's content in place of each match of its pattern. */
step_rewrite rewrite_matches;

/** The character that stands for a byte in a byte-level vocabulary. */
int32_t byte_level_character(uint8_t byte);

/** How a Metaspace marks the start of a text: "always", "first" or "never". */
const char *metaspace_scheme(const json_t *entry);

/** Empty if it is no string. */
static inline text_view json_view(const json_t *string) {
    return json_is_string(string) ? (text_view){json_string_value(string), json_string_length(string)} : view_of("");
}

static inline bool json_flag(const json_t *object, const char *key, bool otherwise) {
    const json_t *flag = json_object_get(object, key);
    return json_is_boolean(flag) ? json_is_true(flag) : otherwise;
}

#endif
