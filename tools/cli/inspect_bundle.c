/* What rabbet inspect shows of a LiteRT-LM bundle, beyond its decoder. */
#include "cli/inspect_bundle.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/litertlm/litertlm.h"

#include <stdlib.h>

/* As JSON, which keeps a value on one line and shows its spaces. The report has what does not fit. */
static const char *value_text(table *rows, const json_t *value) {
    char *whole = json_write(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(REPORT_DIGITS));
    char shown[100] = "";
    text_append(shown, sizeof shown, "%s", whole ? whole : "");
    free(whole);
    return table_text(rows, "%s", shown);
}

static void list_pairs(table *rows, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        table_row(rows, "%s\t%s", key, value_text(rows, value));
}

rabbet_status inspect_bundle(invocation *call, mapping file, rabbet_error *error) {
    litertlm_bundle bundle;
    json_auto_t *listing = NULL;
    json_auto_t *settings = NULL;
    TRY(litertlm_read(file, &bundle, error));
    TRY(litertlm_list(file, &listing, error));
    TRY(litertlm_read_settings(&bundle, &settings, error));
    table *rows = &call->rows;
    table_row(rows, "version\t%s", json_text_at(listing, "version"));
    list_pairs(rows, json_object_get(listing, "properties"));
    list_pairs(rows, settings);
    table_row(rows, "%s", "");
    table_row(rows, "SECTION\tBYTES\tPROPERTIES");
    size_t index;
    json_t *section;
    json_array_foreach (json_object_get(listing, "sections"), index, section) {
        const json_t *properties = json_object_get(section, "properties");
        table_row(rows, "%s\t%s\t%s", json_text_at(section, "type"),
                  value_text(rows, json_object_get(section, "bytes")),
                  json_object_size(properties) ? value_text(rows, properties) : "-");
    }
    TRY(report_add(call, json_incref(listing), error));
    return report_add(call, json_pack("{s:O}", "metadata", settings), error);
}
