/* Chat templates: the lexer, the parser and the renderer. */
#include "harness.h"

#include "text/template/template.h"
#include "text/unicode.h"

static const char variables_text[] = "{\"bos_token\": \"<s>\", \"add_generation_prompt\": true, \"tools\": [{\"name\": "
                                     "\"f\", \"scale\": 1.5, \"on\": null}],"
                                     " \"messages\": [{\"role\": \"user\", \"content\": \" caf\\u00e9 "
                                     "\\ud83d\\ude42\\n\"}, {\"role\": \"assistant\", \"content\": \"a,b\"}]}";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    arena memory = {0};
    rabbet_error error = {0};
    traced_text result;
    json_auto_t *variables = json_loads(variables_text, 0, NULL);
    if (check_status(template_render((text_view){(const char *)bytes, size}, variables, &memory, &result, &error),
                     &error)) {
        require(unicode_valid_size(result.text) == result.text.size);
        for (size_t i = 0; i < result.text.size; i++)
            require(result.origins[i] <= ORIGIN_DATA);
    }
    arena_free(&memory);
    return 0;
}
