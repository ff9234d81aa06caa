/* An output that the library gave away, as a Python object that lends its bytes. */
#ifndef RABBET_PYTHON_RESULT_H
#define RABBET_PYTHON_RESULT_H

#include <Python.h>

#include "rabbet/tensor.h"

/** Once, before any result is made. Returns -1 with an exception set. */
int result_create_type(void);

/** An array over the tensor, which it takes even if it fails. _native.pyi describes `makers`. */
PyObject *result_as_array(rabbet_tensor *tensor, PyObject *makers);

#endif
