/* A stack of messages without a lock, so that a fork cannot leave it locked. */
#include "logs.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct record {
    struct record *older;
    rabbet_log_level level;
    char message[];
} record;

static record *_Atomic newest;

void rabbet_python_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    size_t size = strlen(message) + 1;
    record *added = malloc(sizeof *added + size);
    if (!added)
        return;
    added->level = level;
    memcpy(added->message, message, size);
    added->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &added->older, added))
        continue;
}

void rabbet_python_event(void *user, const rabbet_event *event) {
    if (event->stage == RABBET_STAGE_RUN || event->stage == RABBET_STAGE_CONVERT)
        return;
    char line[1024];
    snprintf(line, sizeof line, "%s %.2f ms%s%s", rabbet_stage_name(event->stage), (double)event->duration_ns / 1e6,
             event->detail[0] ? ": " : "", event->detail);
    rabbet_python_log(user, RABBET_LOG_DEBUG, line);
}

PyObject *logs_take(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    PyObject *list = PyList_New(0);
    for (record *next = newest ? atomic_exchange(&newest, NULL) : NULL; next;) {
        record *taken = next;
        PyObject *item = list ? Py_BuildValue("(iy)", (int)taken->level, taken->message) : NULL;
        if (!item || PyList_Append(list, item) != 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
        next = taken->older;
        free(taken);
    }
    if (list)
        PyList_Reverse(list);
    return list;
}
