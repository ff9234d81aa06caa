/* Finding and loading shared libraries. Loaded ones stay loaded: vendors' runtimes do not survive being closed. */
#ifndef RABBET_PLATFORM_LIBRARY_H
#define RABBET_PLATFORM_LIBRARY_H

#include "platform/folder.h"

#ifdef __APPLE__
#define LIBRARY_SUFFIX ".dylib"
#else
#define LIBRARY_SUFFIX ".so"
#endif

/* Bare names are given as Linux spells them. On macOS, libname.so.1 stands for libname.1.dylib. */

/** Loads by absolute path, or by bare name through the system loader. Reports the file that was loaded. */
rabbet_status library_open(const char *path, void **out_library, path_buffer *out_path, rabbet_error *error);

/** One function of a library, and the offset of its pointer in a struct of them. */
typedef struct library_function {
    const char *symbol;
    size_t offset;
    bool required;
} library_function;

/** Fills in the struct. Returns the first required symbol that is missing, or NULL. */
const char *library_load_functions(void *library, const library_function *functions, size_t count, void *api);

/** Finds `name`, or else its newest versioned form, in `folder`. */
bool library_find_in(const char *folder, const char *name, path_buffer *out_path);

/** The resolved folder of the shared library or program that holds rabbet's code. */
rabbet_status library_own_folder(path_buffer *out_folder, rabbet_error *error);

/** Finds what is installed as rabbet/`name`: beside the library, in lib/ when rabbet is linked into bin/program, or
 * under the configured prefix. */
bool library_find_resource(const char *name, path_buffer *out_path);

/** A handle, for dlclose, of a library that somebody has loaded from a file of this name; NULL if there is none. */
void *library_find_loaded(const char *name);

/**
 * Sends one library's calls of the imported function `symbol` to `replacement`. Nothing else in the process is
 * affected. False if the library has no such import or it cannot be changed.
 */
bool library_redirect_import(void *library, const char *symbol, void (*replacement)(void));

#endif
