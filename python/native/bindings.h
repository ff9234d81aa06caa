/* The Python objects that are bound to a session for one run. _native.pyi describes their forms. */
#ifndef RABBET_PYTHON_BINDINGS_H
#define RABBET_PYTHON_BINDINGS_H

#include <Python.h>

#include "rabbet/session.h"

typedef struct bindings {
    rabbet_session *session;
    struct bound_port *ports;
    Py_ssize_t count;
    /** Why the library refused a tensor. */
    rabbet_error error;
} bindings;

/*
 * These return false with an exception set, or with none if `error` tells why. After a start that succeeded,
 * bindings_end must follow.
 */
bool bindings_start(bindings *all, rabbet_session *session, Py_ssize_t capacity);
bool bindings_add_inputs(bindings *all, PyObject *inputs, Py_ssize_t count, PyObject *ports, PyObject *owner);
bool bindings_add_outputs(bindings *all, PyObject *targets);

/** Unbinds them all, so that the session holds no pointer into Python's memory. */
void bindings_end(bindings *all);

#endif
