/* rabbet devices */
#include "cli/command.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/self_test.h"

static json_t *describe_backend(invocation *call, const char *name) {
    const rabbet_backend_info *info;
    rabbet_error why;
    if (rabbet_context_probe_backend(call->context, name, &info, &why) != RABBET_OK) {
        table_row(&call->rows, "%s\t-\t-\t%s", name, why.message);
        return json_pack("{s:s, s:b, s:n, s:[], s:n, s:o}", "name", name, "available", false, "version", "devices",
                         "path", "reason", json_readable(why.message));
    }
    char devices[256] = "";
    for (size_t i = 0; i < info->device_count; i++)
        text_append_item(devices, sizeof devices, info->devices[i]);
    table_row(&call->rows, "%s\t%s\t%s\t%s", name, info->version, devices, info->path);
    return json_pack("{s:s, s:b, s:o, s:o, s:o}", "name", name, "available", true, "version",
                     json_readable(info->version), "devices", json_readable_array(info->devices, info->device_count),
                     "path", json_readable(info->path));
}

/* `only` may be NULL. */
static rabbet_status report_backends(invocation *call, const char *only, rabbet_error *error) {
    table_row(&call->rows, "BACKEND\tVERSION\tDEVICES\tLIBRARY");
    json_t *backends = json_array();
    const char *name;
    for (size_t i = 0; (name = rabbet_context_backend_name(call->context, i)); i++)
        if (!only || text_equal(name, only))
            backends = json_push(backends, describe_backend(call, name));
    return report_add(call, json_pack("{s:o}", "backends", backends), error);
}

rabbet_status command_devices(invocation *call, rabbet_error *error) {
    TRY(call->options.self_test ? invocation_self_test(call, error) : invocation_create_context(call, error));
    return report_backends(call, call->model ? rabbet_model_get_info(call->model)->backend : NULL, error);
}
