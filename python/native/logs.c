/* A stack of messages without a lock, so that a fork cannot leave it locked. */
#include "logs.h"

#include <stdatomic.h>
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
