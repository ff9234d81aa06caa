/* Binding buffers. An array that already has its input's type and layout is bound without entering Python. */
#include "bindings.h"

typedef rabbet_status port_setter(rabbet_session *, const char *, const rabbet_tensor *, rabbet_error *);

typedef struct bound_port {
    /** It belongs to the session's table of inputs, or to the list of targets. */
    const char *name;
    port_setter *set;
    /** It keeps the memory in place while the GIL is released. */
    Py_buffer view;
} bound_port;

bool bindings_start(bindings *all, rabbet_session *session, Py_ssize_t capacity) {
    all->session = session;
    all->count = 0;
    all->ports = PyMem_Calloc((size_t)capacity, sizeof *all->ports);
    return all->ports || PyErr_NoMemory();
}

void bindings_end(bindings *all) {
    for (Py_ssize_t i = 0; i < all->count; i++) {
        all->ports[i].set(all->session, all->ports[i].name, NULL, NULL);
        PyBuffer_Release(&all->ports[i].view);
    }
    PyMem_Free(all->ports);
}

/* Gives `tensor` the memory of the next port's view, and binds it. */
static bool add_port(bindings *all, port_setter *set, PyObject *name, rabbet_tensor tensor) {
    bound_port *port = &all->ports[all->count];
    port->name = PyBytes_AsString(name);
    port->set = set;
    tensor.struct_size = sizeof tensor;
    tensor.data = port->view.buf;
    tensor.byte_size = (size_t)port->view.len;
    bool added = port->name && set(all->session, port->name, &tensor, &all->error) == RABBET_OK;
    if (added)
        all->count++;
    else
        PyBuffer_Release(&port->view);
    return added;
}

/* `lent` is (dtype, shape, buffer). The library refuses too high a rank before it reads the shape. */
static bool add_lent(bindings *all, port_setter *set, PyObject *name, PyObject *lent) {
    int dtype;
    PyObject *sizes;
    PyObject *memory;
    if (!PyArg_ParseTuple(lent, "iO!O", &dtype, &PyTuple_Type, &sizes, &memory))
        return false;
    if (memory == Py_None)
        return add_port(all, set, name, (rabbet_tensor){.dtype = dtype, .rank = RABBET_UNKNOWN_RANK});
    int64_t shape[RABBET_MAX_RANK];
    Py_ssize_t rank = PyTuple_Size(sizes);
    for (Py_ssize_t axis = 0; axis < rank && axis < RABBET_MAX_RANK; axis++)
        shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis));
    return !PyErr_Occurred() && PyObject_GetBuffer(memory, &all->ports[all->count].view, PyBUF_SIMPLE) == 0 &&
           add_port(all, set, name, (rabbet_tensor){.dtype = dtype, .rank = (size_t)rank, .shape = shape});
}

/* Fills in `view` if `value` can be bound as it is. It sets no exception. */
static bool view_exact_array(PyObject *value, PyObject *array_type, PyObject *dtype, Py_buffer *view) {
    static PyObject *attribute;
    attribute = attribute ? attribute : PyUnicode_InternFromString("dtype");
    PyObject *own = attribute && (PyObject *)Py_TYPE(value) == array_type ? PyObject_GetAttr(value, attribute) : NULL;
    bool viewed = own == dtype && PyObject_GetBuffer(value, view, PyBUF_ND) == 0;
    Py_XDECREF(own);
    if (viewed && view->ndim <= RABBET_MAX_RANK && (uintptr_t)view->buf % (size_t)view->itemsize == 0)
        return true;
    if (viewed)
        PyBuffer_Release(view);
    PyErr_Clear();
    return false;
}

static bool add_input(bindings *all, PyObject *name, PyObject *value, PyObject *ports, PyObject *owner) {
    Py_buffer *view = &all->ports[all->count].view;
    PyObject *port = PyDict_GetItem(ports, name);
    if (port && view_exact_array(value, PyTuple_GetItem(port, 2), PyTuple_GetItem(port, 3), view)) {
        int64_t shape[RABBET_MAX_RANK];
        for (int axis = 0; axis < view->ndim; axis++)
            shape[axis] = view->shape[axis];
        rabbet_dtype dtype = (rabbet_dtype)PyLong_AsLong(PyTuple_GetItem(port, 1));
        return add_port(all, rabbet_session_set_input, PyTuple_GetItem(port, 0),
                        (rabbet_tensor){.dtype = dtype, .rank = (size_t)view->ndim, .shape = shape});
    }
    PyObject *lent = PyObject_CallMethod(owner, "_lend_input", "OO", name, value);
    bool added = lent && add_lent(all, rabbet_session_set_input, PyTuple_GetItem(port, 0), lent);
    Py_XDECREF(lent);
    return added;
}

bool bindings_add_inputs(bindings *all, PyObject *inputs, Py_ssize_t count, PyObject *ports, PyObject *owner) {
    PyObject *name;
    PyObject *value;
    /* Another thread may change the dictionary whenever Python is entered. */
    for (Py_ssize_t at = 0; all->count < count && PyDict_Next(inputs, &at, &name, &value);) {
        Py_INCREF(name);
        Py_INCREF(value);
        bool added = add_input(all, name, value, ports, owner);
        Py_DECREF(name);
        Py_DECREF(value);
        if (!added)
            return false;
    }
    return true;
}

bool bindings_add_outputs(bindings *all, PyObject *targets) {
    for (Py_ssize_t i = 0; i < PyList_Size(targets); i++) {
        PyObject *target = PyList_GetItem(targets, i);
        if (!add_lent(all, rabbet_session_set_output, PyTuple_GetItem(target, 0), PyTuple_GetItem(target, 1)))
            return false;
    }
    return true;
}
