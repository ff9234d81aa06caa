/* Walking and making trees of files. */
#include "formats/file_tree.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

#include <string.h>
#include <sys/stat.h>

enum {
    LONGEST_PATH = 200
};

bool tree_path_is_safe(const char *path) {
    for (const char *letter = path; *letter; letter++)
        if ((unsigned char)*letter < ' ' || *letter == '\\' || *letter == TREE_FLAT_SEPARATOR)
            return false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return part - path <= LONGEST_PATH && text_is_utf8(path);
    }
}

typedef struct walk {
    const char *root;
    arena *memory;
    file_tree *tree;
    size_t visited;
} walk;

static rabbet_status add_path(walk *state, const char *path, rabbet_error *error) {
    file_tree *tree = state->tree;
    tree->paths = arena_grow(state->memory, tree->paths, tree->count, sizeof *tree->paths);
    if (!tree->paths)
        return fail_memory(error);
    tree->paths[tree->count++] = path;
    return RABBET_OK;
}

/* `prefix` is empty, or ends with a slash. */
static rabbet_status visit(walk *state, const char *prefix, rabbet_error *error) {
    const char *folder = arena_format(state->memory, "%s/%s", state->root, prefix);
    const char **names;
    size_t count;
    if (!folder)
        return fail_memory(error);
    TRY(folder_list(folder, LIMIT_ARTEFACTS, state->memory, &names, &count, error));
    state->visited += count;
    if (state->visited > LIMIT_ARTEFACTS || strlen(prefix) > LONGEST_PATH)
        return fail(error, RABBET_LIMIT_EXCEEDED, "'%s' holds more than %d files, or a path of more than %d bytes",
                    state->root, LIMIT_ARTEFACTS, LONGEST_PATH);
    for (size_t i = 0; i < count; i++) {
        const char *full = arena_format(state->memory, "%s%s", folder, names[i]);
        struct stat facts;
        if (full && lstat(full, &facts) != 0)
            return fail_system(error, "cannot look at '%s'", full);
        bool is_folder = full && S_ISDIR(facts.st_mode);
        const char *path = arena_format(state->memory, "%s%s%s", prefix, names[i], is_folder ? "/" : "");
        if (!full || !path)
            return fail_memory(error);
        TRY(is_folder ? visit(state, path, error) : add_path(state, path, error));
    }
    return RABBET_OK;
}

rabbet_status tree_list(const char *folder, arena *memory, file_tree *out_tree, rabbet_error *error) {
    *out_tree = (file_tree){0};
    return visit(&(walk){folder, memory, out_tree, 0}, "", error);
}

rabbet_status tree_prepare_path(const char *folder, const char *path, path_buffer *out_path, rabbet_error *error) {
    TRY(path_format(out_path, error, "%s/%s", folder, path));
    path_buffer parent = *out_path;
    path_to_parent(&parent);
    return folder_make(parent.text, FOLDER_PRIVATE, error);
}
