/* tokenizer.json, and encoding and decoding with whatever it describes. */
#include "harness.h"

#include "text/tokenizer.h"

static void check_text(const rabbet_tokenizer *tokenizer, text_view text, unsigned flags) {
    rabbet_error error = {0};
    rabbet_tensor *ids;
    rabbet_tensor *decoded;
    if (!check_status(rabbet_tokenizer_encode(tokenizer, text.bytes, text.size, flags, &ids, &error), &error))
        return;
    rabbet_status status =
        rabbet_tokenizer_decode(tokenizer, ids->data, (size_t)ids->shape[1], flags, &decoded, &error);
    require(status != RABBET_INVALID_ARGUMENT);
    if (check_status(status, &error))
        require(unicode_valid_size((text_view){decoded->data, decoded->byte_size}) == decoded->byte_size);
    rabbet_tensor_release(decoded);
    rabbet_tensor_release(ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    rabbet_tokenizer *tokenizer;
    if (!check_status(tokenizer_from_json((text_view){(const char *)bytes, size}, &tokenizer, &error), &error))
        return 0;
    check_text(tokenizer,
               view_of(" ab  abc<s> Ca\xcc\x81"
                       "b 12 \xe4\xb8\x96\xf0\x9f\x99\x82\n"),
               RABBET_TEXT_KEEP_SPECIAL);
    check_text(tokenizer, (text_view){(const char *)bytes, size}, RABBET_TEXT_PLAIN);
    rabbet_tokenizer_release(tokenizer);
    return 0;
}
