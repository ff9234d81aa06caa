/* Errors and their names. */
#include "base/error.h"

#include "base/checked.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define STATUS_NAME(code, name) [code] = (name),
static const char *const status_names[] = {RABBET_STATUS_LIST(STATUS_NAME)};

const char *rabbet_status_name(rabbet_status status) {
    return (size_t)status < COUNT_OF(status_names) ? status_names[status] : "unknown";
}

rabbet_status status_from_name(const char *name, rabbet_status otherwise) {
    for (size_t i = 0; i < COUNT_OF(status_names); i++)
        if (strcmp(name, status_names[i]) == 0)
            return (rabbet_status)i;
    return otherwise;
}

/* Goes through a copy, because the arguments and the suffix may point into the message. */
__attribute__((format(printf, 3, 0))) static void compose(rabbet_error *error, const char *suffix, const char *format,
                                                          va_list arguments) {
    char message[sizeof error->message];
    int length = vsnprintf(message, sizeof message, format, arguments);
    if (suffix && length >= 0 && (size_t)length < sizeof message)
        snprintf(message + length, sizeof message - (size_t)length, ": %s", suffix);
    memcpy(error->message, message, strlen(message) + 1);
}

void error_set(rabbet_error *error, rabbet_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->status = status;
}

void error_prefix(rabbet_error *error, rabbet_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

rabbet_status error_set_system(rabbet_error *error, const char *format, ...) {
    int code = errno;
    rabbet_status status = code == ENOENT   ? RABBET_NOT_FOUND
                           : code == ENOMEM ? RABBET_OUT_OF_MEMORY
                                            : RABBET_SYSTEM_ERROR;
    if (!error)
        return status;
    va_list arguments;
    va_start(arguments, format);
    compose(error, strerror(code), format, arguments);
    va_end(arguments);
    error->status = status;
    errno = code;
    return status;
}

rabbet_status error_forward(rabbet_error *error, rabbet_status status, const rabbet_error *cause) {
    if (status != RABBET_OK)
        error_set(error, status, "%s", cause->message);
    return status;
}
