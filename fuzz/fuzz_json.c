/* The JSON reader and writer, against Jansson's. The worker's messages and the stored tunings are plain JSON. */
#include "harness.h"

#include "base/json.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    size_t flags = size % 2 ? JSON_REJECT_DUPLICATES : 0;
    json_auto_t *ours = NULL;
    rabbet_status status = json_read(bytes, size, flags, &ours, &error);
    require(check_status(status, &error) == (ours != NULL));
    /* Jansson allows deeper nesting, and overlooks a NUL after a number or a word. */
    if (status == RABBET_LIMIT_EXCEEDED || memchr(bytes, 0, size)) {
        require(!ours);
        return 0;
    }
    json_auto_t *theirs = json_loadb((const char *)bytes, size, flags, NULL);
    require(ours ? json_equal(ours, theirs) : !theirs);
    char *text = json_write(ours, JSON_COMPACT);
    json_auto_t *again = NULL;
    require(!ours || (json_read(text, strlen(text), 0, &again, NULL) == RABBET_OK && json_equal(ours, again)));
    free(text);
    return 0;
}
