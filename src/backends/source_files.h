/* A source's external files, which are in its folder unless a rewrite made them. */
#ifndef RABBET_BACKENDS_SOURCE_FILES_H
#define RABBET_BACKENDS_SOURCE_FILES_H

#include "platform/file.h"
#include "platform/folder.h"
#include "rabbet/backend.h"

/**
 * Whether a vendor would find them all by itself. It follows no link out of the folder, as a hub's cache has them;
 * rabbet has vetted where they lead.
 */
bool source_files_are_in_folder(const rabbet_backend_request *request);

/** `out_held` is what to unmap afterwards. */
rabbet_status source_file_map(const rabbet_backend_request *request, size_t index, mapping *out_held,
                              mapping *out_bytes, rabbet_error *error);

/** Copies the source and its weights into the artefact folder, where a vendor that opens `out_path` finds them all. */
rabbet_status source_copy(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error);

/** Removes what source_copy wrote, if anything. */
void source_copy_remove(const char *artefact_dir);

/** Where source_copy puts the model, under the extension by which vendors know its format. */
rabbet_status source_copy_path(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error);

#endif
