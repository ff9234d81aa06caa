/* Reading an adapter's values after it was opened, without trusting its file to have stayed the same.
 *
 * A mapping would show whatever was written to the file since, and raise SIGBUS once it was cut short. So values are
 * read into memory, and then the file's stamp is compared with the one that it had at the open.
 */
#include "adapter/adapter.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>

/* Renaming, linking, unlinking and chmod move a file's ctime too, and leave its bytes as they were. */
rabbet_status adapter_check_unchanged(const rabbet_adapter *adapter, rabbet_error *error) {
    const adapter_file *file = &adapter->file;
    file_stamp now;
    TRY(file_get_stamp(file->descriptor, adapter->name, &now, error));
    if (now.size != file->stamp.size || now.modified_ns != file->stamp.modified_ns ||
        (now.changed_ns != file->stamp.changed_ns && (!file->watch || write_watch_suspects(file->watch))))
        return fail(error, RABBET_CORRUPT_DATA, "the adapter '%s' has changed since it was opened; open it again",
                    adapter->name);
    return RABBET_OK;
}

rabbet_status adapter_read_range(const rabbet_adapter *adapter, size_t offset, size_t size, void **out_bytes,
                                 rabbet_error *error) {
    void *bytes = malloc(size + 1);
    if (!bytes)
        return fail_memory(error);
    rabbet_status status = file_read(adapter->file.descriptor, adapter->name, offset, bytes, size, error);
    /* This comes last, so that it also covers a write during the read. A change explains a failed read, too. */
    rabbet_status sameness = adapter_check_unchanged(adapter, error);
    status = sameness != RABBET_OK ? sameness : status;
    if (status == RABBET_OK)
        *out_bytes = bytes;
    else
        free(bytes);
    return status;
}

/* Threads that race here each read the tensor, and the first to finish has its copy kept. */
static bool load_tensor(const rabbet_adapter *adapter, size_t index) {
    rabbet_tensor *tensor = (rabbet_tensor *)adapter->tensors[index].tensor;
    if (adapter_is_loaded(adapter) || !tensor->byte_size || __atomic_load_n(&tensor->data, __ATOMIC_ACQUIRE))
        return true;
    void *bytes;
    void *none = NULL;
    if (adapter_read_range(adapter, adapter->file.offsets[index], tensor->byte_size, &bytes, NULL) != RABBET_OK)
        return false;
    if (!__atomic_compare_exchange_n(&tensor->data, &none, bytes, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        free(bytes);
    return true;
}

const rabbet_named_tensor *rabbet_adapter_tensor(const rabbet_adapter *adapter, size_t index) {
    return adapter && index < adapter->info.tensor_count && load_tensor(adapter, index) ? &adapter->tensors[index]
                                                                                        : NULL;
}

const rabbet_tensor *rabbet_adapter_find_tensor(const rabbet_adapter *adapter, const char *name) {
    if (!adapter || !name || !adapter->info.tensor_count)
        return NULL;
    const rabbet_named_tensor *found =
        bsearch(&name, adapter->tensors, adapter->info.tensor_count, sizeof *adapter->tensors, text_compare);
    return found && load_tensor(adapter, (size_t)(found - adapter->tensors)) ? found->tensor : NULL;
}

digest adapter_identity(const rabbet_adapter *loaded) {
    digest_state state;
    digest_begin(&state);
    digest_add_text(&state, checksum_of(loaded->bytes.bytes, loaded->bytes.size).hex);
    for (size_t i = 0; i < loaded->change_count; i++)
        digest_add(&state, &loaded->changes[i].scale, sizeof loaded->changes[i].scale);
    return digest_end(&state);
}
