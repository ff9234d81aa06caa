/* Finding shared libraries and rabbet's own files, on any system. */
#include "platform/library.h"

#include "base/error.h"
#include "base/text.h"
#include "platform/system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t version_length(const char *text) {
    size_t length = 0;
    while (text[length] == '.' && strspn(text + length + 1, "0123456789"))
        length += 1 + strspn(text + length + 1, "0123456789");
    return length;
}

/* Where the version starts in `file`, which may have an empty one. NULL if it is not a form of `name`. */
static const char *find_version(const char *file, const char *name) {
    size_t stem = strlen(name);
    const char *ending = "";
    if (SYSTEM_VERSION_PRECEDES_SUFFIX && text_ends_with(name, ".so")) {
        stem -= strlen(".so");
        ending = LIBRARY_SUFFIX;
    }
    if (strncmp(file, name, stem) != 0)
        return NULL;
    return strcmp(file + stem + version_length(file + stem), ending) == 0 ? file + stem : NULL;
}

/* A file without a version is the one that its installer chose. Otherwise 1.10 beats 1.9, and 1.9.1 beats 1.9. */
static bool is_preferred(const char *version, const char *other) {
    if (!version_length(version) || !version_length(other))
        return !version_length(version);
    while (version_length(version) && version_length(other)) {
        char *rest;
        char *other_rest;
        unsigned long part = strtoul(version + 1, &rest, 10);
        unsigned long other_part = strtoul(other + 1, &other_rest, 10);
        if (part != other_part)
            return part > other_part;
        version = rest;
        other = other_rest;
    }
    return version_length(version) > 0;
}

bool library_find_in(const char *folder, const char *name, path_buffer *out_path) {
    arena memory = {0};
    const char **names;
    size_t count;
    const char *best = NULL;
    const char *best_version = NULL;
    if (folder_list(folder, SIZE_MAX, &memory, &names, &count, NULL) != RABBET_OK)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        const char *version = find_version(names[i], name);
        if (version && (!best || is_preferred(version, best_version))) {
            best = names[i];
            best_version = version;
        }
    }
    bool found = best && path_format(out_path, NULL, "%s/%s", folder, best) == RABBET_OK;
    arena_free(&memory);
    return found;
}

/* Resolved as the library loads, because the loader may have found it by a relative path and the host may move on. */
static path_buffer own_file;

__attribute__((constructor)) static void remember_own_file(void) {
    if (!system_find_image(&own_file, &own_file))
        own_file.text[0] = '\0';
}

rabbet_status library_own_folder(path_buffer *out_folder, rabbet_error *error) {
    if (!own_file.text[0])
        return fail(error, RABBET_NOT_FOUND, "cannot find where rabbet is installed");
    *out_folder = own_file;
    path_to_parent(out_folder);
    return RABBET_OK;
}

static bool find_resource_in(const char *folder, const char *below, const char *name, path_buffer *out_path) {
    return path_format(out_path, NULL, "%s%s/rabbet/%s", folder, below, name) == RABBET_OK &&
           access(out_path->text, F_OK) == 0;
}

static bool find_resource_nearby(const char *name, path_buffer *out_path) {
    path_buffer folder;
    if (library_own_folder(&folder, NULL) != RABBET_OK)
        return false;
    if (find_resource_in(folder.text, "", name, out_path))
        return true;
    if (strcmp(path_last_part(folder.text), "bin") != 0)
        return false;
    path_to_parent(&folder);
    return find_resource_in(folder.text, "/lib", name, out_path);
}

bool library_find_resource(const char *name, path_buffer *out_path) {
    bool found = find_resource_nearby(name, out_path);
#ifdef INSTALLED_LIBRARIES
    found = found || find_resource_in(INSTALLED_LIBRARIES, "", name, out_path);
#endif
    return found;
}

const char *library_load_functions(void *library, const library_function *functions, size_t count, void *api) {
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, functions[i].symbol);
        if (!function && functions[i].required)
            return functions[i].symbol;
        memcpy((char *)api + functions[i].offset, &function, sizeof function);
    }
    return NULL;
}
