/* A classifier's labels, as lines or as JSON. */
#include "harness.h"

#include "files/labels.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    json_auto_t *labels = NULL;
    if (check_status(labels_read("labels", (mapping){bytes, size}, &labels, &error), &error))
        for (size_t i = 0; i < json_array_size(labels); i++)
            require(json_is_string(json_array_get(labels, i)));
    return 0;
}
