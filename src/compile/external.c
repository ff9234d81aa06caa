/* Vetting the files that a model names. A model may reach its own weights and nothing else. */
#include "compile/source.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/impostor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

static bool climbs_out(const char *name) {
    for (const char *part = name; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return name[0] == '/' || name[0] == '\\';
}

static rabbet_status locate(const char *model_path, const model_format *format, const char *name, path_buffer *out_path,
                            rabbet_error *error) {
    if (!model_path)
        return fail(error, RABBET_NOT_FOUND,
                    "the model keeps its weights in '%s'; give the source a path, so that the file can be found",
                    name[0] || !format->weights_suffix ? name : format->weights_suffix);
    if (climbs_out(name))
        return fail(error, RABBET_CORRUPT_MODEL, "the external data '%s' is outside the model's folder", name);
    const char *file_name = path_last_part(model_path);
    if (!format->weights_suffix)
        return path_format(out_path, error, "%.*s%s", (int)(file_name - model_path), model_path, name);
    const char *dot = strrchr(file_name, '.');
    return path_format(out_path, error, "%.*s%s", (int)(dot ? (size_t)(dot - model_path) : strlen(model_path)),
                       model_path, format->weights_suffix);
}

/* A link must lead into the model's folder, or into the one where the model's own link leads, as in a hub's cache. */
static rabbet_status check_links(const char *model_path, const char *path, rabbet_error *error) {
    path_buffer target;
    path_buffer folder;
    path_buffer resolved;
    TRY(path_resolve(&target, path, error));
    TRY(path_format(&folder, error, "%s", model_path));
    path_to_parent(&folder);
    if (path_resolve(&resolved, folder.text, NULL) == RABBET_OK && path_is_inside(target.text, resolved.text))
        return RABBET_OK;
    if (path_resolve(&resolved, model_path, NULL) == RABBET_OK) {
        path_to_parent(&resolved);
        if (path_is_inside(target.text, resolved.text))
            return RABBET_OK;
    }
    return fail(error, RABBET_CORRUPT_MODEL, "the external data '%s' is a link to '%s', outside the model's folder",
                path, target.text);
}

static rabbet_status check_size(int file, const char *path, uint64_t needed_bytes, rabbet_error *error) {
    file_stamp stamp;
    TRY(file_get_stamp(file, path, &stamp, error));
    /* A stand-in such as an LFS pointer can be longer than very small weights. */
    uint8_t head[1024];
    mapping start = {head, size_min(sizeof head, stamp.size)};
    TRY(file_read(file, path, 0, head, start.size, error));
    if (stamp.size >= needed_bytes && !impostor_is_placeholder(start))
        return RABBET_OK;
    if (impostor_explain(start))
        return fail(error, RABBET_CORRUPT_MODEL, "the external data '%s': %s", path, impostor_explain(start));
    return fail(error, RABBET_CORRUPT_MODEL,
                "the external data '%s' is cut short: the model needs %" PRIu64 " bytes, and it has %" PRIu64, path,
                needed_bytes, stamp.size);
}

rabbet_status source_open_external(const char *model_path, const model_format *format, const external_file *wanted,
                                   path_buffer *out_path, int *out_file, rabbet_error *error) {
    *out_file = -1;
    TRY(locate(model_path, format, wanted->name, out_path, error));
    rabbet_status status = check_links(model_path, out_path->text, error);
    if (status == RABBET_NOT_FOUND)
        return fail(error, status, "the external data file '%s' is missing; it must be beside the model",
                    out_path->text);
    TRY(status);
    TRY(file_open(AT_FDCWD, out_path->text, 0, out_file, error));
    status = check_size(*out_file, out_path->text, wanted->needed_bytes, error);
    if (status != RABBET_OK)
        file_close(out_file);
    return status;
}
