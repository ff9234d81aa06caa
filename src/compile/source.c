/* Taking hold of a source, and identifying it. */
#include "compile/source.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "formats/file_tree.h"
#include "formats/given_source.h"
#include "formats/impostor.h"
#include "formats/model_folder.h"

#include <fcntl.h>
#include <string.h>

enum {
    HEAD_BYTES = 4096
};

static rabbet_status take_descriptor(model_source *source, int descriptor, rabbet_error *error) {
    source->file = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (source->file < 0)
        return fail_system(error, "cannot use descriptor %d", descriptor);
    return file_get_stamp(source->file, source->name, &source->identity.stamp, error);
}

rabbet_status source_open(model_source *source, const rabbet_source *given, rabbet_error *error) {
    *source = (model_source){.file = -1};
    rabbet_source from;
    TRY(source_accept(given, &from, error));
    source->name = arena_string(&source->memory, from.path                          ? from.path
                                                 : from.kind == RABBET_SOURCE_GRAPH ? "graph"
                                                                                    : "model");
    path_buffer main_file;
    if (from.path) {
        path_buffer absolute;
        if (from.kind == RABBET_SOURCE_PATH) {
            TRY(model_folder_recognise(from.path, &source->folder_format, &main_file, error));
            from.path = main_file.text;
        }
        TRY(path_make_absolute(&absolute, from.path, error));
        source->path = arena_string(&source->memory, absolute.text);
    }
    if (!source->name || (from.path && !source->path))
        return fail_memory(error);
    source->opened_by_path = from.kind == RABBET_SOURCE_PATH;
    if (from.kind == RABBET_SOURCE_PATH)
        return file_open(AT_FDCWD, from.path, 0, &source->file, error);
    if (from.kind == RABBET_SOURCE_DESCRIPTOR)
        return take_descriptor(source, from.descriptor, error);
    if (from.kind == RABBET_SOURCE_GRAPH)
        return rabbet_graph_check(source->graph = from.graph, error);

    source->bytes = (mapping){from.bytes, from.byte_size};
    return RABBET_OK;
}

void source_close(model_source *source) {
    scratch_remove(&source->data_dir);
    file_close(&source->file);
    json_decref(source->targets);
    arena_free(&source->memory);
}

static rabbet_status find_format(model_source *source, mapping start, rabbet_error *error) {
    const model_format *named = source->format ? source->format : source->folder_format;
    if (source->folder_format && named != source->folder_format)
        return fail(error, RABBET_INVALID_ARGUMENT, "the folder's format is %s, not %s", source->folder_format->name,
                    named->name);
    if (named && named->is_whole_folder && !source->folder_format)
        return fail(error, RABBET_INVALID_ARGUMENT, "the %s format needs the path of a folder", named->name);
    source->format = named;
    if (named && (!named->matches || named->may_not_match)) {
        const char *impostor = impostor_explain(start);
        return impostor ? fail(error, RABBET_CORRUPT_MODEL, "%s", impostor) : RABBET_OK;
    }
    TRY(format_recognise(start, &source->format, error));
    if (named && named != source->format)
        return fail(error, RABBET_INVALID_ARGUMENT, "the file's format is %s, not %s", source->format->name,
                    named->name);
    return RABBET_OK;
}

static rabbet_status identify_model(model_source *source, const compile_environment *environment, rabbet_error *error) {
    if (source->bytes.bytes) {
        source->total_bytes = source->bytes.size;
        TRY(find_format(source, source->bytes, error));
        return identify_bytes(source->bytes, source->name, environment->work, &source->identity.content, error);
    }
    uint8_t head[HEAD_BYTES];
    TRY(file_get_stamp(source->file, source->name, &source->identity.stamp, error));
    source->total_bytes = source->identity.stamp.size;
    mapping start = {head, size_min(sizeof head, source->total_bytes)};
    TRY(file_read(source->file, source->name, 0, head, start.size, error));
    TRY(find_format(source, start, error));
    return identify_file(environment->cache_dir, source->file, source->name, environment->work, &source->identity,
                         error);
}

/* In the form of a worker's listing. */
static rabbet_status list_folder(model_source *source, json_t **out_listing, rabbet_error *error) {
    path_buffer folder;
    file_tree tree;
    TRY(path_format(&folder, error, "%s", source->path));
    path_to_parent(&folder);
    TRY(tree_list(folder.text, &source->memory, &tree, error));
    for (size_t i = 0; i < tree.count; i++)
        if (!tree_path_is_safe(tree.paths[i]))
            return fail(error, RABBET_CORRUPT_MODEL, "the model has a file named '%s', which is not a safe name",
                        tree.paths[i]);
    json_t *files = json_array();
    for (size_t i = 0; i < tree.count; i++)
        files = json_push(files, json_pack("[s, i]", tree.paths[i], 0));
    *out_listing = json_pack("{s:o}", "files", files);
    source->folder = arena_string(&source->memory, folder.text);
    return *out_listing && source->folder ? RABBET_OK : fail_memory(error);
}

static rabbet_status add_file(model_source *source, const compile_environment *environment, const external_file *wanted,
                              rabbet_error *error) {
    path_buffer path;
    int file;
    TRY(source_open_external(source->path, source->format, wanted, &path, &file, error));
    source_file *added = &source->files[source->file_count];
    added->path = arena_string(&source->memory, path.text);
    rabbet_status status = added->path ? identify_file(environment->cache_dir, file, added->path, environment->work,
                                                       &added->identity, error)
                                       : fail_memory(error);
    file_close(&file);
    TRY(status);
    source->total_bytes += added->identity.stamp.size;
    source->file_count++;
    return RABBET_OK;
}

/* What the builder wrote needs no worker to list it. */
static rabbet_status identify_graph(model_source *source, const compile_environment *environment, rabbet_error *error) {
    const onnx_written *lowered = &source->lowered;
    TRY(graph_lower(source->graph, GRAPH_LARGEST_MODEL, GRAPH_DATA_NAME, &source->memory, &source->lowered, error));
    source->bytes = lowered->model;
    TRY(identify_model(source, environment, error));
    digest_state all;
    digest_begin(&all);
    digest_add_text(&all, source->identity.content.hex);
    for (size_t i = 0; i < lowered->piece_count; i++) {
        digest piece;
        TRY(identify_bytes(lowered->pieces[i].bytes, source->name, environment->work, &piece, error));
        digest_add_text(&all, piece.hex);
        source->total_bytes += lowered->pieces[i].bytes.size;
    }
    source->content = digest_end(&all);
    return RABBET_OK;
}

rabbet_status source_identify(model_source *source, const compile_environment *environment, rabbet_error *error) {
    if (source->graph)
        return identify_graph(source, environment, error);
    json_auto_t *listing = NULL;
    TRY(identify_model(source, environment, error));
    if (source->format->is_whole_folder)
        TRY(list_folder(source, &listing, error));
    else if (!source->format->is_blob) /* A blob names no files. */
        TRY(source_list_files(source, environment, &listing, error));
    source->targets = json_incref(json_object_get(listing, "targets"));
    const json_t *files = json_object_get(listing, "files");
    source->files = arena_array(&source->memory, json_array_size(files), sizeof *source->files);
    if (!source->files)
        return fail_memory(error);

    digest_state all;
    digest_begin(&all);
    digest_add_text(&all, source->identity.content.hex);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *pair = json_array_get(files, i);
        external_file wanted = {json_string_value(json_array_get(pair, 0)),
                                (uint64_t)json_integer_value(json_array_get(pair, 1))};
        if (!wanted.name)
            return fail(error, RABBET_CORRUPT_METADATA, "the list of the model's files is damaged");
        TRY(add_file(source, environment, &wanted, error));
        /* Elsewhere the names are among the model's own bytes. */
        if (source->folder)
            digest_add_text(&all, wanted.name);
        digest_add_text(&all, source->files[i].identity.content.hex);
    }
    source->content = digest_end(&all);
    return RABBET_OK;
}
