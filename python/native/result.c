/* The object behind each array that a run returns. */
#include "result.h"

#include <pthread.h>

typedef struct result {
    PyObject base;
    rabbet_tensor *tensor;
    unsigned forks;
} result;

static PyTypeObject *result_type;
/* How many forks lie between the process that imported the module and this one. */
static unsigned forks;

static void count_fork(void) {
    forks++;
}

static int lend_bytes(PyObject *self, Py_buffer *view, int flags) {
    const rabbet_tensor *tensor = ((result *)self)->tensor;
    return PyBuffer_FillInfo(view, self, tensor->data, (Py_ssize_t)tensor->byte_size, 0, flags);
}

/* A tensor may be the last to hold its model, whose release waits for threads that a forked child lacks. */
static void destroy(PyObject *self) {
    if (((result *)self)->forks == forks)
        rabbet_tensor_release(((result *)self)->tensor);
    PyObject_Free(self);
    Py_DECREF(result_type);
}

int result_create_type(void) {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, lend_bytes}, {Py_tp_dealloc, destroy}, {0}};
    static PyType_Spec spec = {"rabbet._native.Result", sizeof(result), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    if (pthread_atfork(NULL, NULL, count_fork) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    result_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return result_type ? 0 : -1;
}

static PyObject *shape_of(const rabbet_tensor *tensor) {
    PyObject *shape = PyTuple_New((Py_ssize_t)tensor->rank);
    for (size_t axis = 0; shape && axis < tensor->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(tensor->shape[axis]);
        if (!size || PyTuple_SetItem(shape, (Py_ssize_t)axis, size) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

PyObject *result_as_array(rabbet_tensor *tensor, PyObject *makers) {
    result *owner = PyObject_New(result, result_type);
    if (!owner) {
        rabbet_tensor_release(tensor);
        return NULL;
    }
    owner->tensor = tensor;
    owner->forks = forks;
    PyObject *maker = PyList_GetItem(makers, tensor->dtype);
    PyObject *shape = maker ? shape_of(tensor) : NULL;
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(maker, 0), shape, PyTuple_GetItem(maker, 1), owner, NULL)
              : NULL;
    Py_XDECREF(shape);
    Py_DECREF(owner);
    return array;
}
