/* Folders of tensors. */
#include "cli/data_dir.h"

#include "base/error.h"
#include "files/tensor_file.h"
#include "platform/folder.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_STEM = 200
};

static char *safe_stem(const char *name, arena *memory) {
    size_t length = strnlen(name, LONGEST_STEM);
    while (((unsigned char)name[length] & 0xc0) == 0x80)
        length--;
    char *stem = arena_format(memory, "%.*s", (int)length, name);
    for (char *at = stem; at && *at; at++)
        if (*at == '/' || *at == '\\' || (unsigned char)*at < 0x20 || *at == 0x7f || (at == stem && *at == '.'))
            *at = '_';
    return stem;
}

const char **data_file_names(const port_list *ports, arena *memory) {
    const char **names = arena_array(memory, ports->count, sizeof *names);
    json_auto_t *taken = json_object();
    for (size_t i = 0; names && i < ports->count; i++) {
        const char *own = ports->ports[i]->name;
        const char *stem = safe_stem(own, memory);
        /* A port whose name needs no change keeps it. */
        while (stem && strcmp(stem, own) != 0 &&
               (json_object_get(taken, stem) || port_list_find(ports, stem) != PORT_NOT_FOUND))
            stem = arena_format(memory, "%s-%zu", stem, i);
        names[i] = stem ? arena_format(memory, "%s.npy", stem) : NULL;
        if (!names[i] || json_object_set_new(taken, stem, json_true()) != 0)
            return NULL;
    }
    return names;
}

/* A tensor that names its port goes there, whatever its number. */
static rabbet_status read_numbered(const char *path, size_t number, const char *role, const port_list *ports,
                                   arena *memory, rabbet_tensor **found, rabbet_error *error) {
    static const rabbet_port untyped = {0};
    rabbet_tensor *tensor;
    const char *name;
    TRY(tensor_file_read(path, &untyped, memory, &tensor, &name, error));
    size_t index = port_list_find(ports, name) != PORT_NOT_FOUND ? port_list_find(ports, name) : number;
    size_t count = ports->count - ports->hidden;
    if (index < count && !found[index]) {
        found[index] = tensor;
        return RABBET_OK;
    }
    rabbet_tensor_release(tensor);
    if (index < count)
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' is a second file for %s '%s'", path, role,
                    ports->ports[index]->name);
    return fail(error, RABBET_TENSOR_MISMATCH, "'%s' has no place: the model has %zu %ss", path, count, role);
}

static rabbet_status read_all(const char *dir, const char *role, const port_list *ports, arena *memory,
                              rabbet_tensor **found, rabbet_error *error) {
    path_buffer path;
    for (size_t number = 0; number <= ports->count; number++) {
        TRY(path_format(&path, error, "%s/%s_%zu.pb", dir, role, number));
        if (access(path.text, F_OK) == 0)
            TRY(read_numbered(path.text, number, role, ports, memory, found, error));
    }
    const char **names = data_file_names(ports, memory);
    if (!names)
        return fail_memory(error);
    for (size_t i = 0; i < ports->count - ports->hidden; i++) {
        const char *unused;
        TRY(path_format(&path, error, "%s/%s", dir, names[i]));
        if (!found[i] && access(path.text, F_OK) == 0)
            TRY(tensor_file_read(path.text, ports->ports[i], memory, &found[i], &unused, error));
    }
    return RABBET_OK;
}

static rabbet_status check_folder(const char *dir, rabbet_error *error) {
    struct stat facts;
    if (stat(dir, &facts) != 0)
        return fail_system(error, "cannot open the data folder '%s'", dir);
    if (!S_ISDIR(facts.st_mode))
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is not a folder; for one file, use --input", dir);
    path_buffer inner;
    TRY(path_format(&inner, error, "%s/test_data_set_0", dir));
    if (access(inner.text, F_OK) == 0)
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' holds data sets; name one, such as --data %s", dir,
                    inner.text);
    return RABBET_OK;
}

rabbet_status data_dir_read(const char *dir, const char *role, const port_list *ports, arena *memory,
                            rabbet_tensor **tensors, rabbet_error *error) {
    TRY(check_folder(dir, error));
    rabbet_tensor **found = arena_array(memory, ports->count, sizeof(rabbet_tensor *));
    if (!found)
        return fail_memory(error);
    rabbet_status status = read_all(dir, role, ports, memory, found, error);
    for (size_t i = 0; i < ports->count; i++) {
        if (tensors[i])
            rabbet_tensor_release(found[i]);
        else
            tensors[i] = found[i];
    }
    return status;
}
