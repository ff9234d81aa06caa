/* Finding a vendor's library. */
#ifndef RABBET_BACKENDS_LOCATE_H
#define RABBET_BACKENDS_LOCATE_H

#include "platform/folder.h"
#include "rabbet/backend.h"

/**
 * Loads from the first of: `hint`, RABBET_<NAME>_LIB, rabbet/runtimes/<name>/ beside the library, the vendor's wheel
 * beside rabbet's, and the system loader. A place that was named, or that has the library, is never passed over.
 * A library whose name is absolute is a part of the system, and is not searched for.
 */
rabbet_status runtime_locate(const rabbet_backend *table, const char *hint, void **out_library, path_buffer *out_path,
                             rabbet_error *error);

/** Shortens an absolute path to the folder of Python packages that holds it. False if none does. */
bool path_to_packages(path_buffer *path);

/** The path that runtime_locate would try, without loading it; NULL if it would leave that to the system's loader. */
const char *runtime_suggest(const rabbet_backend *table, const char *hint, path_buffer *buffer);

#endif
