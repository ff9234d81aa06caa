/* A SentencePiece model, and encoding and decoding with whatever it describes. */
#include "harness.h"

#include "text/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    rabbet_tokenizer *tokenizer;
    text_view content = {(const char *)bytes, size};
    if (check_status(tokenizer_create(tokenizer_read_sentencepiece, content, &tokenizer, &error), &error))
        check_tokenizer(tokenizer, (mapping){bytes, size});
    rabbet_tokenizer_release(tokenizer);
    return 0;
}
