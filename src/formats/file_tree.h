/* Folders that are one thing, such as a compiled Core ML model, as lists of relative paths. */
#ifndef RABBET_FORMATS_FILE_TREE_H
#define RABBET_FORMATS_FILE_TREE_H

#include "platform/folder.h"

/**
 * Stands for a slash in the name of an artefact. A worker may leave only plain files, so it writes a tree flat, and the
 * parent makes the folders.
 */
#define TREE_FLAT_SEPARATOR '|'

typedef struct file_tree {
    /** In a fixed order. */
    const char **paths;
    size_t count;
} file_tree;

/** Whether a relative path stays below its folder, and has one spelling: no empty part, `.`, `..` or odd character. */
bool tree_path_is_safe(const char *path);

/** Lists all that is not a folder. A link is listed, and never followed. */
rabbet_status tree_list(const char *folder, arena *memory, file_tree *out_tree, rabbet_error *error);

/** Joins the two, and makes the folders that a file at that path needs. */
rabbet_status tree_prepare_path(const char *folder, const char *path, path_buffer *out_path, rabbet_error *error);

#endif
