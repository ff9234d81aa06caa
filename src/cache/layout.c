/* Finding, vetting and making the cache folder. */
#include "cache/layout.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/inode.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ATTEMPTS = 8
};

rabbet_status cache_default_dir(path_buffer *out_dir, rabbet_error *error) {
    const char *named = secure_getenv("RABBET_CACHE_DIR");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (named && named[0])
        return path_make_absolute(out_dir, named, error);
    if (caches && caches[0] == '/')
        return path_format(out_dir, error, "%s/rabbet", caches);
    if (home && home[0] == '/')
        return path_format(out_dir, error, "%s/.cache/rabbet", home);
    return fail(error, RABBET_CACHE_UNAVAILABLE, "there is no cache folder: set HOME or RABBET_CACHE_DIR");
}

rabbet_status cache_check_trust(const char *dir, rabbet_error *error) {
    static const char *const parts[] = {"", "/entries", "/staging", "/locks", "/notes", "/tuned"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        path_buffer path;
        if (path_format(&path, NULL, "%s%s", dir, parts[i]) == RABBET_OK && inode_folder_is_exposed(path.text))
            return fail(error, RABBET_CACHE_UNAVAILABLE,
                        "other users can write '%s', so the cache is not trusted; it must belong to this user or to "
                        "root, and be writable by its owner alone (chmod -R go-w)",
                        path.text);
    }
    return RABBET_OK;
}

rabbet_status cache_make_part(const char *dir, const char *part, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", dir, part));
    return folder_make(path.text, FOLDER_PRIVATE, error);
}

rabbet_status cache_prepare_path(const char *dir, const char *part, const digest *key, path_buffer *out_path,
                                 rabbet_error *error) {
    TRY(cache_make_part(dir, part, error));
    return path_format(out_path, error, "%s/%s/%s", dir, part, key->hex);
}

rabbet_status cache_visit_part(const char *dir, const char *part, folder_visitor *visit, void *user,
                               rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", dir, part));
    rabbet_status status = folder_visit(path.text, visit, user, error);
    return status == RABBET_NOT_FOUND ? RABBET_OK : status;
}

bool cache_key_of(const char *path, digest *out_key) {
    const char *name = path_last_part(path);
    size_t length = strspn(name, "0123456789abcdef");
    if (name[length] || length != sizeof out_key->hex - 1)
        return false;
    memcpy(out_key->hex, name, sizeof out_key->hex);
    return true;
}

/* The draft is in staging, where a sweep finds it without listing a large part. */
rabbet_status cache_put_file(const char *dir, const char *part, const char *name, const char *text,
                             rabbet_error *error) {
    path_buffer path;
    path_buffer beside;
    TRY(path_format(&path, error, "%s/%s/%s", dir, part, name));
    TRY(path_format(&beside, error, "%s/staging/%s", dir, name));
    for (int attempt = 1;; attempt++) {
        rabbet_status status = file_replace_privately(path.text, beside.text, text, strlen(text), error);
        /* Either a part is missing, or a sweep took the draft. */
        if (status != RABBET_NOT_FOUND || attempt == MOST_ATTEMPTS)
            return status;
        TRY(cache_make_part(dir, part, error));
        TRY(cache_make_part(dir, "staging", error));
    }
}
