/* Rockchip's .rknn container. */
#include "harness.h"

#include "formats/rknn/rknn.h"

#include <stdlib.h>
#include <string.h>

static void check_file(mapping file) {
    check_model(&rknn_format, file);
    rknn_origin origin;
    rabbet_error error = {0};
    json_auto_t *channels_last = NULL;
    if (check_status(rknn_read_origin(file, &origin, &channels_last, &error), &error))
        require(memchr(origin.toolkit, 0, sizeof origin.toolkit) && memchr(origin.chips, 0, sizeof origin.chips));
}

/* A mutation rarely keeps the lengths right, so the input is also tried as both body and JSON of a sound container. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    check_file((mapping){bytes, size});
    uint64_t header[8] = {0, 6, size};
    memcpy(header, "RKNN", sizeof "RKNN");
    size_t total = sizeof header + size + sizeof *header + size;
    uint8_t *file = malloc(total);
    if (!file)
        return 0;
    memcpy(file, header, sizeof header);
    memcpy(file + sizeof header, bytes, size);
    memcpy(file + sizeof header + size, &header[2], sizeof *header);
    memcpy(file + total - size, bytes, size);
    check_file((mapping){file, total});
    free(file);
    return 0;
}
