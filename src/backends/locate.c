/* Finding a vendor's library. */
#include "backends/locate.h"

#include "base/error.h"
#include "base/text.h"
#include "platform/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    VARIABLE_SIZE = 128
};

static rabbet_status find_named(const char *hint, const char *library_name, path_buffer *out_file,
                                rabbet_error *error) {
    path_buffer resolved;
    struct stat facts;
    TRY(path_resolve(&resolved, hint, error));
    *out_file = resolved;
    if (stat(resolved.text, &facts) == 0 && S_ISDIR(facts.st_mode) &&
        !library_find_in(resolved.text, library_name, out_file))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "the folder '%s' has no %s", hint, library_name);
    return RABBET_OK;
}

static bool find_bundled(const rabbet_backend *table, path_buffer *out_file) {
    path_buffer name;
    path_buffer folder;
    return path_format(&name, NULL, "runtimes/%s", table->name) == RABBET_OK &&
           library_find_resource(name.text, &folder) && library_find_in(folder.text, table->library_name, out_file);
}

bool path_to_packages(path_buffer *path) {
    while (path->text[1] && !text_ends_with(path->text, "/site-packages") &&
           !text_ends_with(path->text, "/dist-packages"))
        path_to_parent(path);
    return path->text[1] != '\0';
}

static bool find_in_wheel(const rabbet_backend *table, path_buffer *out_file) {
    path_buffer packages;
    path_buffer folder;
    return table->wheel_dir && library_own_folder(&packages, NULL) == RABBET_OK && path_to_packages(&packages) &&
           path_format(&folder, NULL, "%s/%s", packages.text, table->wheel_dir) == RABBET_OK &&
           library_find_in(folder.text, table->library_name, out_file);
}

/* Such a library need not be a file: macOS keeps its own in the loader's cache. */
static rabbet_status open_system_library(const char *path, void **out_library, path_buffer *out_path,
                                         rabbet_error *error) {
    *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!*out_library)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it comes with macOS, and this system has no '%s'", path);
    return path_format(out_path, error, "%s", path);
}

static void name_variable(const rabbet_backend *table, char variable[VARIABLE_SIZE]) {
    snprintf(variable, VARIABLE_SIZE, "RABBET_%s_LIB", table->name);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter = (char)(*letter - 'a' + 'A');
}

const char *runtime_suggest(const rabbet_backend *table, const char *hint, path_buffer *buffer) {
    char variable[VARIABLE_SIZE];
    name_variable(table, variable);
    hint = hint ? hint : secure_getenv(variable);
    if (hint && hint[0])
        return hint;
    bool can_be_bundled = table->library_name && table->library_name[0] != '/';
    return can_be_bundled && (find_bundled(table, buffer) || find_in_wheel(table, buffer)) ? buffer->text : NULL;
}

rabbet_status runtime_locate(const rabbet_backend *table, const char *hint, void **out_library, path_buffer *out_path,
                             rabbet_error *error) {
    path_buffer found;
    hint = runtime_suggest(table, hint, &found);
    if (table->library_name[0] == '/' && (!hint || strcmp(hint, table->library_name) == 0))
        return open_system_library(table->library_name, out_library, out_path, error);

    if (hint) {
        if (hint != found.text)
            TRY(find_named(hint, table->library_name, &found, error));
        return library_open(found.text, out_library, out_path, error);
    }
    path_buffer file;
    /* A runtime package has only the name with the major version. */
    TRY(path_format(&file, error, "%s.1", table->library_name));
    if (library_open(file.text, out_library, out_path, NULL) == RABBET_OK ||
        library_open(table->library_name, out_library, out_path, error) == RABBET_OK)
        return RABBET_OK;
    char variable[VARIABLE_SIZE];
    name_variable(table, variable);
    return fail_within(error, RABBET_BACKEND_UNAVAILABLE, "install it and set %s to its library", variable);
}
