/* A signature as the worker reports it and a manifest stores it. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    json_auto_t *json = NULL;
    if (json_read(bytes, size, 0, &json, NULL) != RABBET_OK)
        return -1;
    arena memory = {0};
    rabbet_error error = {0};
    signature ports;
    if (check_status(signature_from_json(json, &memory, &ports, &error), &error))
        check_signature(&ports);
    arena_free(&memory);
    return 0;
}
