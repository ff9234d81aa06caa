/* Models that are folders. Each has one main file, which its format describes and which its other files lie beside. */
#ifndef RABBET_FORMATS_MODEL_FOLDER_H
#define RABBET_FORMATS_MODEL_FOLDER_H

#include "formats/format.h"
#include "platform/folder.h"

/**
 * Recognises a folder by what it holds. One that is not itself a model gives a NULL format, and the model in it or in
 * its onnx/; several that no config chooses among are an error. Any other path gives a NULL format, and itself as the
 * file.
 */
rabbet_status model_folder_recognise(const char *path, const model_format **out_format, path_buffer *out_file,
                                     rabbet_error *error);

/** Finds the model that makes the embeddings for a decoder that takes those. */
bool model_folder_find_embedder(const char *decoder_path, path_buffer *out_file);

#endif
