/* The cache's small files. Content that is JSON must also come back from one as it was. */
#include "harness.h"

#include "cache/record.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *path = fuzz_file("record.json", bytes, size);
    rabbet_error error = {0};
    json_auto_t *content = NULL;
    json_auto_t *again = NULL;
    if (!check_status(record_read(AT_FDCWD, path, &content, &error), &error) &&
        json_read(bytes, size, 0, &content, NULL) != RABBET_OK)
        return 0;
    char *text = record_encode(content);
    if (!text)
        abort();
    path = fuzz_file("record.json", text, strlen(text));
    free(text);
    require(record_read(AT_FDCWD, path, &again, NULL) == RABBET_OK && json_equal(content, again));
    return 0;
}
