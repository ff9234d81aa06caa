/* A map of modules to nodes; then, after a NUL, the worker's list of modules that it is applied to. */
#include "harness.h"

#include "adapter/modules.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    size_t map_size = strnlen((const char *)bytes, size);
    rabbet_error error = {0};
    json_auto_t *map = NULL;
    json_auto_t *list = NULL;
    check_status(module_map_read(fuzz_file("map.json", bytes, map_size), &map, &error), &error);
    if (map_size == size || json_read(bytes + map_size + 1, size - map_size - 1, 0, &list, NULL) != RABBET_OK)
        return 0;
    arena memory = {0};
    module_table table;
    if (check_status(module_table_from_json(list, map, &memory, &table, &error), &error)) {
        for (size_t i = 0; i < table.count; i++)
            require(table.items[i].branch < table.count);
        json_decref(module_table_to_json(&table));
    }
    arena_free(&memory);
    return 0;
}
