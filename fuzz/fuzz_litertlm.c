/* A LiteRT-LM bundle: its header, its settings, its tokenizer and its description. */
#include "harness.h"

#include "formats/litertlm/litertlm.h"
#include "text/tokenizer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    mapping file = {bytes, size};
    json_auto_t *listing = NULL;
    rabbet_tokenizer *tokenizer;
    check_status(litertlm_list(file, &listing, &error), &error);
    check_model(&litertlm_format, file);
    if (check_status(
            tokenizer_create(tokenizer_read_bundle, (text_view){(const char *)bytes, size}, &tokenizer, &error),
            &error))
        check_tokenizer(tokenizer, file);
    rabbet_tokenizer_release(tokenizer);
    return 0;
}
