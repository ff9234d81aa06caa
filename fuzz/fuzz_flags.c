/* The command line. The input is the arguments, each ended by a zero byte. */
#include "harness.h"

#include "cli/flags.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ARGUMENTS = 64
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    /* Each is an allocation of its own, so that reading past one is caught. */
    char *arguments[MOST_ARGUMENTS];
    int count = 0;
    for (size_t at = 0; at < size && count < MOST_ARGUMENTS; count++) {
        size_t length = strnlen((const char *)bytes + at, size - at);
        arguments[count] = strndup((const char *)bytes + at, length);
        require(arguments[count]);
        at += length + 1;
    }
    flags parsed;
    rabbet_error error = {0};
    check_status(flags_parse(&parsed, ~0U, count, arguments, &error), &error);
    arena_free(&parsed.memory);
    while (count)
        free(arguments[--count]);
    return 0;
}
