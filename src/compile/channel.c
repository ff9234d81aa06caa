/* Sending and receiving messages, waiting for a child within its time limit, and explaining how it ended. */
#include "compile/channel.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_BYTES = 16384,
    /** Without a check to call, the parent seldom wakes, so that it does not disturb a child that is being timed. */
    IDLE_POLL_MS = 1000,
    /** Bounds the output that is read after a death, since the child's own children may go on printing. */
    MOST_LAST_READS = 1024
};

/* The parent must not raise SIGPIPE in its host, so it calls send. The worker's sandbox allows only write. */
static bool send_bytes(int socket, bool is_parent, const char *bytes, size_t size) {
    for (size_t sent = 0; sent < size;) {
        ssize_t count = is_parent ? send(socket, bytes + sent, size - sent, MSG_NOSIGNAL)
                                  : write(socket, bytes + sent, size - sent);
        if (count < 0 && errno != EINTR)
            return false;
        sent += count > 0 ? (size_t)count : 0;
    }
    return true;
}

/* Takes `message`. Returns false with errno set. */
static bool send_message(int socket, bool is_parent, json_t *message, const rabbet_named_tensor *tensors,
                         size_t count) {
    json_t *list = count ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        list = json_push(list, json_pack("[o, i, o]", json_readable(tensors[i].name), tensors[i].tensor->dtype,
                                         json_sizes(tensors[i].tensor->shape, tensors[i].tensor->rank)));
    char *line =
        !count || json_object_set_new(message, "tensors", list) == 0 ? json_write(message, JSON_COMPACT) : NULL;
    json_decref(message);
    if (!line) {
        errno = ENOMEM;
        return false;
    }
    size_t size = strlen(line) + 1;
    line[size - 1] = '\n';
    bool sent = send_bytes(socket, is_parent, line, size);
    free(line);
    for (size_t i = 0; sent && i < count; i++) {
        const rabbet_tensor *tensor = tensors[i].tensor;
        sent = shape_byte_size(tensor->dtype, tensor->rank, tensor->shape, &size) &&
               send_bytes(socket, is_parent, tensor->data, size);
    }
    return sent;
}

/* Logs what the child has printed, and keeps the end of it. Returns false if there was nothing to read. */
static bool receive_output(child_channel *link) {
    char text[sizeof link->printed];
    ssize_t count = recv(link->child.output, text, sizeof text - 1, MSG_DONTWAIT);
    if (count <= 0)
        return false;
    text[count] = '\0';
    if (link->sink)
        observer_log(link->sink, RABBET_LOG_INFO, "%s printed: %s", link->subject, text);
    size_t kept = size_min(strlen(link->printed), sizeof text - 1 - (size_t)count);
    memmove(link->printed, link->printed + strlen(link->printed) - kept, kept);
    memcpy(link->printed + kept, text, (size_t)count + 1);
    return true;
}

static rabbet_status explain_death(child_channel *link, rabbet_error *error) {
    for (int i = 0; i < MOST_LAST_READS && receive_output(link); i++)
        continue;
    int wait_status = process_finish(&link->child);
    link->is_running = false;
    link->has_died = true;
    /* A host that reaps children takes the wait status away, which leaves only what the child announced. */
    if (wait_status >= 0)
        link->signal_number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    int number = link->signal_number;
    char how[sizeof link->printed + 64] = "";
    if (number)
        text_append(how, sizeof how, " (signal %d, %s)", number, strsignal(number));
    else if (wait_status >= 0)
        text_append(how, sizeof how, " (exit code %d)", WEXITSTATUS(wait_status));
    if (link->printed[0])
        text_append(how, sizeof how, "; it printed: %s", link->printed);
    bool vanished = wait_status < 0 && !link->announced_end;
    if (vanished || number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP)
        return fail(error, RABBET_SYSTEM_ERROR, "%s was killed from outside %s%s", link->subject, link->activity, how);
    return fail(error, RABBET_COMPILE_CRASHED, "%s crashed %s%s", link->subject, link->activity, how);
}

/* Returns once the child's socket can be read without blocking. */
static rabbet_status wait_for_child(child_channel *link, rabbet_error *error) {
    for (;;) {
        if (link->check)
            TRY(link->check(link->user, error));
        uint64_t elapsed_ms = clock_ns() / NS_PER_MS - link->start_ms;
        if (elapsed_ms > link->limit_ms)
            return fail(error, RABBET_TIMED_OUT, "%s was stopped %s at its time limit of %g s", link->subject,
                        link->activity, (double)link->limit_ms / 1000);
        struct pollfd sources[] = {{.fd = link->child.channel, .events = POLLIN},
                                   {.fd = link->output_has_ended ? -1 : link->child.output, .events = POLLIN}};
        int pause_ms = link->check ? PROGRESS_POLL_MS : (int)size_min(link->limit_ms - elapsed_ms, IDLE_POLL_MS) + 1;
        /* This is asked before the poll, so that silence afterwards means that all it sent has been read. */
        bool had_ended = process_has_ended(&link->child);
        if (poll(sources, COUNT_OF(sources), pause_ms) == 0 && had_ended)
            return explain_death(link, error);
        link->output_has_ended |= sources[1].revents && !receive_output(link);
        if (sources[0].revents)
            return RABBET_OK;
    }
}

/* Reads at most `capacity` bytes, and adds their number, which may be 0, to `*total`. */
static rabbet_status receive_some(child_channel *link, char *bytes, size_t capacity, size_t *total,
                                  rabbet_error *error) {
    if (!link->to_parent)
        TRY(wait_for_child(link, error));
    ssize_t count = link->to_parent ? read(link->to_parent, bytes, capacity)
                                    : recv(link->child.channel, bytes, capacity, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
        return link->to_parent ? fail(error, RABBET_CANCELLED, "the parent has gone") : explain_death(link, error);
    *total += count > 0 ? (size_t)count : 0;
    return RABBET_OK;
}

/* Leaves `*out_message` NULL for a line that is not JSON, such as one that a crash cut short. */
static rabbet_status receive_line(child_channel *link, json_t **out_message, rabbet_error *error) {
    const char *newline = NULL;
    for (size_t searched = 0;;) {
        size_t pending = link->end - link->start;
        if (pending > searched && (newline = memchr(link->buffer + link->start + searched, '\n', pending - searched)))
            break;
        if (pending > LIMIT_RECORD_BYTES)
            return fail(error, RABBET_LIMIT_EXCEEDED, "%s sent a message of more than %d bytes", link->subject,
                        LIMIT_RECORD_BYTES);
        if (link->start)
            memmove(link->buffer, link->buffer + link->start, pending);
        link->start = 0;
        link->end = searched = pending;
        char *larger = realloc(link->buffer, pending + READ_BYTES);
        if (!larger)
            return fail_memory(error);
        link->buffer = larger;
        TRY(receive_some(link, larger + pending, READ_BYTES, &link->end, error));
    }
    const char *line = link->buffer + link->start;
    size_t size = (size_t)(newline - line);
    link->start += size + 1;
    return json_read(line, size, 0, out_message, NULL) == RABBET_OUT_OF_MEMORY ? fail_memory(error) : RABBET_OK;
}

static rabbet_status receive_tensor(child_channel *link, const json_t *described, tensor_set *tensors,
                                    rabbet_error *error) {
    const char *name = json_string_value(json_array_get(described, 0));
    const json_t *sizes = json_array_get(described, 2);
    int64_t shape[RABBET_MAX_RANK];
    rabbet_tensor *tensor;
    if (!name || json_array_size(sizes) > RABBET_MAX_RANK)
        return fail(error, RABBET_CORRUPT_DATA, "%s sent a damaged message", link->subject);
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    TRY(tensor_create(dtype_from_onnx(json_integer_value(json_array_get(described, 1))), json_array_size(sizes), shape,
                      &tensor, error));
    TRY(tensor_set_take(tensors, name, tensor, error));
    size_t done = size_min(link->end - link->start, tensor->byte_size);
    if (done)
        memcpy(tensor->data, link->buffer + link->start, done);
    link->start += done;
    while (done < tensor->byte_size)
        TRY(receive_some(link, (char *)tensor->data + done, tensor->byte_size - done, &done, error));
    return RABBET_OK;
}

/* A model may have taken over the child, so a field counts only if it is well formed. */
static rabbet_status receive_message(child_channel *link, json_t **out_message, tensor_set *tensors,
                                     rabbet_error *error) {
    while (!*out_message)
        TRY(receive_line(link, out_message, error));
    const json_t *message = *out_message;
    json_int_t level = json_integer_value(json_object_get(message, "level"));
    if (link->sink && json_object_get(message, "log") && level >= RABBET_LOG_ERROR && level <= RABBET_LOG_DEBUG)
        observer_log(link->sink, (rabbet_log_level)level, "%s", json_text_at(message, "log"));
    if (!link->announced_end && json_object_get(message, "signal")) {
        json_int_t number = json_integer_value(json_object_get(message, "signal"));
        link->announced_end = true;
        link->signal_number = number > 0 && number < NSIG ? (int)number : 0;
    }
    const json_t *list = tensors ? json_object_get(message, "tensors") : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(receive_tensor(link, json_array_get(list, i), tensors, error));
    return RABBET_OK;
}

rabbet_status channel_receive(child_channel *link, json_t **out_message, tensor_set *tensors, rabbet_error *error) {
    *out_message = NULL;
    rabbet_status status = receive_message(link, out_message, tensors, error);
    if (status != RABBET_OK)
        channel_close(link);
    return status;
}

void channel_close(child_channel *link) {
    if (link->is_running)
        process_finish(&link->child);
    link->is_running = false;
    free(link->buffer);
    link->buffer = NULL;
    link->start = link->end = 0;
}

rabbet_status channel_spawn(child_channel *link, const char *path, char *const *environment, int file,
                            rabbet_error *error) {
    TRY(process_spawn(path, environment, file, &link->child, error));
    link->is_running = true;
    return RABBET_OK;
}

rabbet_status channel_request(child_channel *link, json_t *request, const rabbet_named_tensor *tensors, size_t count,
                              uint64_t limit_ms, rabbet_error *error) {
    if (!send_message(link->child.channel, true, request, tensors, count) && errno == ENOMEM)
        return fail_memory(error);
    link->start_ms = clock_ns() / NS_PER_MS;
    link->limit_ms = limit_ms;
    return RABBET_OK;
}

void channel_become_child(child_channel *link) {
    *link = (child_channel){.subject = "the parent", .to_parent = CHILD_CHANNEL};
    process_become_child();
    process_announce_own_end();
}

/* Vendors log from their own threads, and the lock keeps each message whole. */
static bool tell_parent(json_t *message, const rabbet_named_tensor *tensors, size_t count) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool sent = send_message(CHILD_CHANNEL, false, message, tensors, count);
    pthread_mutex_unlock(&lock);
    return sent;
}

void channel_notify(json_t *message) {
    tell_parent(message, NULL, 0);
}

void channel_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    channel_notify(json_pack("{s:o, s:i}", "log", json_readable(message), "level", level));
}

void channel_reply(rabbet_status status, const rabbet_error *error, json_t *fields, const rabbet_named_tensor *tensors,
                   size_t count) {
    json_t *reply = json_pack("{s:s, s:o}", "status", rabbet_status_name(status), "message",
                              json_readable(status == RABBET_OK ? "" : error->message));
    if ((fields && json_object_update_new(reply, fields) != 0) ||
        !tell_parent(reply, tensors, status == RABBET_OK ? count : 0))
        _exit(1);
}
