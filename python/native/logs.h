/* The library's log messages, held until Python asks for them.
 *
 * A callback into Python could come on a vendor's thread, under a vendor's lock or while the interpreter is ending.
 */
#ifndef RABBET_PYTHON_LOGS_H
#define RABBET_PYTHON_LOGS_H

#include <Python.h>

#include "rabbet/context.h"

/** Needs no GIL. It is exported so that ctypes can name it in a context's options. */
RABBET_API void rabbet_python_log(void *user, rabbet_log_level level, const char *message);

/** Logs each stage of an open at the debug level. It is exported likewise. */
RABBET_API void rabbet_python_event(void *user, const rabbet_event *event);

/** A list of (level, message), oldest first. */
PyObject *logs_take(PyObject *module, PyObject *unused);

#endif
