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

rabbet_status runtime_locate(const rabbet_backend *table, const char *hint, void **out_library, path_buffer *out_path,
                             rabbet_error *error) {
    char variable[128];
    snprintf(variable, sizeof variable, "RABBET_%s_LIB", table->name);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter = (char)(*letter - 'a' + 'A');
    if (!hint)
        hint = secure_getenv(variable);
    if (table->library_name[0] == '/' && (!hint || !hint[0] || strcmp(hint, table->library_name) == 0))
        return open_system_library(table->library_name, out_library, out_path, error);

    path_buffer file;
    if (hint && hint[0]) {
        TRY(find_named(hint, table->library_name, &file, error));
        return library_open(file.text, out_library, out_path, error);
    }
    if (find_bundled(table, &file) || find_in_wheel(table, &file))
        return library_open(file.text, out_library, out_path, error);
    /* A runtime package has only the name with the major version. */
    TRY(path_format(&file, error, "%s.1", table->library_name));
    if (library_open(file.text, out_library, out_path, NULL) == RABBET_OK ||
        library_open(table->library_name, out_library, out_path, error) == RABBET_OK)
        return RABBET_OK;
    return fail_within(error, RABBET_BACKEND_UNAVAILABLE, "install it and set %s to its library", variable);
}
