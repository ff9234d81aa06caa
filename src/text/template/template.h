/* Chat templates: the part of Jinja that they use, as Hugging Face's transformers sets it up. */
#ifndef RABBET_TEXT_TEMPLATE_TEMPLATE_H
#define RABBET_TEXT_TEMPLATE_TEMPLATE_H

#include "base/buffer.h"
#include "base/json.h"

/** Who wrote a byte, from the most trusted to the least. */
typedef enum text_origin {
    /** The template, a message's role, or a variable whose name ends in _token. */
    ORIGIN_TEMPLATE,
    /** The model, in a message of the assistant's. */
    ORIGIN_REPLY,
    ORIGIN_DATA,
} text_origin;

/** Text with a text_origin for each byte. */
typedef struct traced_text {
    text_view text;
    const uint8_t *origins;
} traced_text;

static inline traced_text traced_between(traced_text whole, size_t start, size_t end) {
    return (traced_text){view_between(whole.text, start, end), whole.origins ? whole.origins + start : NULL};
}

/**
 * `variables` is an object. The result lives in `memory`. A fault of the template's is RABBET_INVALID_ARGUMENT or
 * RABBET_UNSUPPORTED, with its line. Time, depth and memory are bounded, and nothing outside can be reached but the
 * clock.
 */
rabbet_status template_render(text_view source, json_t *variables, arena *memory, traced_text *out_text,
                              rabbet_error *error);

#endif
