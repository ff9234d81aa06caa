/* The messages between a trial and its parent. */
#include "analysis/trial/trial.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static bool send_all(int channel, const void *bytes, size_t size) {
    for (size_t sent = 0; sent < size;) {
        ssize_t count = send(channel, (const char *)bytes + sent, size - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return false;
        sent += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool frame_send(int channel, json_t *message, const rabbet_named_tensor *tensors, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const rabbet_tensor *tensor = tensors[i].tensor;
        list = json_push(list, json_pack("[o, i, o]", json_readable(tensors[i].name), tensor->dtype,
                                         json_sizes(tensor->shape, tensor->rank)));
    }
    char *text = json_object_set_new(message, "tensors", list) == 0 ? json_write(message, JSON_COMPACT) : NULL;
    uint64_t size = text ? strlen(text) : 0;
    errno = ENOMEM;
    bool sent = text && send_all(channel, &size, sizeof size) && send_all(channel, text, size);
    free(text);
    for (size_t i = 0; sent && i < count; i++) {
        const rabbet_tensor *tensor = tensors[i].tensor;
        size_t exact;
        sent = shape_byte_size(tensor->dtype, tensor->rank, tensor->shape, &exact) &&
               send_all(channel, tensor->data, exact);
    }
    return sent;
}

static rabbet_status receive_tensor(frame_reader *read_exactly, void *user, const json_t *described,
                                    tensor_set *tensors, rabbet_error *error) {
    const char *name = json_string_value(json_array_get(described, 0));
    const json_t *sizes = json_array_get(described, 2);
    int64_t shape[RABBET_MAX_RANK];
    rabbet_tensor *tensor;
    if (!name || json_array_size(sizes) > RABBET_MAX_RANK)
        return fail(error, RABBET_CORRUPT_DATA, "a message from the other process is damaged");
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    TRY(tensor_create(dtype_from_onnx(json_integer_value(json_array_get(described, 1))), json_array_size(sizes), shape,
                      &tensor, error));
    TRY(tensor_set_take(tensors, name, tensor, error));
    return read_exactly(user, tensor->data, tensor->byte_size, error);
}

rabbet_status frame_receive(frame_reader *read_exactly, void *user, json_t **out_message, tensor_set *tensors,
                            rabbet_error *error) {
    uint64_t size;
    TRY(read_exactly(user, &size, sizeof size, error));
    if (size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "a message from the other process is over %d bytes",
                    LIMIT_RECORD_BYTES);
    char *text = malloc(size + 1);
    rabbet_status status = text ? read_exactly(user, text, size, error) : fail_memory(error);
    *out_message = NULL;
    if (status == RABBET_OK && json_read(text, size, 0, out_message, NULL) == RABBET_OUT_OF_MEMORY)
        status = fail_memory(error);
    free(text);
    TRY(status);
    if (!*out_message)
        return fail(error, RABBET_CORRUPT_DATA, "a message from the other process is damaged");
    const json_t *list = json_object_get(*out_message, "tensors");
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(receive_tensor(read_exactly, user, json_array_get(list, i), tensors, error));
    return RABBET_OK;
}
