/* rabbet._native: one run in one call. All else reaches the library through ctypes. _native.pyi has the contracts. */
#include "bindings.h"
#include "interrupt.h"
#include "logs.h"
#include "result.h"

enum {
    OWNER,
    PLAN,
    INPUTS,
    TARGETS,
    OUTPUTS,
    INTERRUPTIBLE,
    ARGUMENT_COUNT
};
enum {
    PLAN_SESSION,
    PLAN_INPUTS,
    PLAN_OUTPUTS,
    PLAN_MAKERS
};

static PyObject *failure_type;

/* A signal's handler may have more to say than "cancelled". */
static void raise_failure(const rabbet_error *error) {
    PyObject *arguments = PyErr_CheckSignals() == 0 ? Py_BuildValue("(iy)", (int)error->status, error->message) : NULL;
    if (arguments)
        PyErr_SetObject(failure_type, arguments);
    Py_XDECREF(arguments);
}

static bool run_without_gil(bindings *all, bool interruptible) {
    PyThreadState *thread = PyEval_SaveThread();
    rabbet_status status = (interruptible ? run_until_interrupt : rabbet_session_run)(all->session, &all->error);
    PyEval_RestoreThread(thread);
    return status == RABBET_OK;
}

/* Replaces each name in the list with its output. */
static bool take_outputs(bindings *all, PyObject *list, PyObject *makers) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        rabbet_tensor *tensor;
        const char *name = PyBytes_AsString(PyList_GetItem(list, i));
        if (!name || rabbet_session_take_output(all->session, name, &tensor, &all->error) != RABBET_OK)
            return false;
        PyObject *array = result_as_array(tensor, makers);
        if (!array || PyList_SetItem(list, i, array) != 0)
            return false;
    }
    return true;
}

/* Before the run, so that a wrong name does not cost a step of the state. */
static PyObject *encode_outputs(PyObject *names, PyObject *table) {
    PyObject *list = PySequence_List(names);
    for (Py_ssize_t i = 0; list && i < PyList_Size(list); i++) {
        PyObject *encoded = PyObject_GetItem(table, PyList_GetItem(list, i));
        if (!encoded || PyList_SetItem(list, i, encoded) != 0)
            Py_CLEAR(list);
    }
    return list;
}

/* `names` is the list from encode_outputs, of `known` outputs in all. */
static bool select_outputs(bindings *all, PyObject *names, Py_ssize_t known) {
    Py_ssize_t count = PyList_Size(names);
    if (count == known)
        return rabbet_session_select_outputs(all->session, NULL, 0, &all->error) == RABBET_OK;
    const char **texts = PyMem_Calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        texts[i] = PyBytes_AsString(PyList_GetItem(names, i));
    rabbet_status status = rabbet_session_select_outputs(all->session, texts, (size_t)count, &all->error);
    PyMem_Free((void *)texts);
    return status == RABBET_OK;
}

static bool bind_and_run(PyObject *const *arguments, PyObject *outputs) {
    PyObject *plan = arguments[PLAN];
    Py_ssize_t input_count = PyDict_Size(arguments[INPUTS]);
    Py_ssize_t target_count = PyList_Size(arguments[TARGETS]);
    rabbet_session *session = PyLong_AsVoidPtr(PyTuple_GetItem(plan, PLAN_SESSION));
    bindings all;
    if (PyErr_Occurred() || !bindings_start(&all, session, input_count + target_count))
        return false;
    bool done = bindings_add_inputs(&all, arguments[INPUTS], input_count, PyTuple_GetItem(plan, PLAN_INPUTS),
                                    arguments[OWNER]) &&
                bindings_add_outputs(&all, arguments[TARGETS]) &&
                select_outputs(&all, outputs, PyDict_Size(PyTuple_GetItem(plan, PLAN_OUTPUTS))) &&
                run_without_gil(&all, arguments[INTERRUPTIBLE] == Py_True) &&
                take_outputs(&all, outputs, PyTuple_GetItem(plan, PLAN_MAKERS));
    bindings_end(&all);
    if (!done && !PyErr_Occurred())
        raise_failure(&all.error);
    return done;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t argument_count) {
    (void)module;
    if (argument_count != ARGUMENT_COUNT)
        return PyErr_Format(PyExc_TypeError, "run takes %d arguments", ARGUMENT_COUNT);
    PyObject *outputs = encode_outputs(arguments[OUTPUTS], PyTuple_GetItem(arguments[PLAN], PLAN_OUTPUTS));
    if (outputs && !bind_and_run(arguments, outputs))
        Py_CLEAR(outputs);
    return outputs;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {{"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
                                      {"take_logs", logs_take, METH_NOARGS, NULL},
                                      {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rabbet._native", .m_size = -1,
                                     .m_methods = functions};
    failure_type = PyErr_NewException("rabbet._native.Failure", NULL, NULL);
    PyObject *module = failure_type && result_create_type() == 0 ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddObjectRef(module, "Failure", failure_type) != 0)
        Py_CLEAR(module);
    return module;
}
