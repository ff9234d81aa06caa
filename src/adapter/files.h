/* Finding an adapter's files, and saying what was given in their place. */
#ifndef RABBET_ADAPTER_FILES_H
#define RABBET_ADAPTER_FILES_H

#include "platform/file.h"
#include "platform/folder.h"

/** The path itself, or the weights in it if it is a folder. */
rabbet_status adapter_find_weights(const char *path, path_buffer *out_weights, rabbet_error *error);

/** The config beside `weights`, or "". Links are not resolved, since a hub's cache keeps their targets apart. */
rabbet_status adapter_find_config(const char *weights, path_buffer *out_config, rabbet_error *error);

/** For bytes in no adapter format: fails, saying what they are. */
rabbet_status adapter_refuse_file(mapping file, rabbet_error *error);

#endif
