/* The subject that calls OpenVINO itself, in f32 as rabbet does, and without the pinning that slows its short runs. */
#include "subject.h"

#include "backends/openvino/abi.h"

#include <dlfcn.h>
#include <stdio.h>

#define TYPE_CONSTANT(dtype, name, number) OVC_##name = (number),
enum {
    OVC_TYPES(TYPE_CONSTANT)
};

static ovc_api api;
static ovc_core *core;
static ovc_compiled_model *compiled;
static ovc_request *request;
static ovc_port *output;

static void check(int status) {
    if (status)
        subject_fail(api.get_last_err_msg());
}

#define FIND_FUNCTION(result, name, ...) api.name = (__typeof__(api.name))dlsym(library, "ov_" #name);

void subject_load_runtime(const workload *job) {
    void *library = dlopen(job->runtime, RTLD_NOW);
    if (!library)
        subject_fail(dlerror());
    OVC_FUNCTIONS(FIND_FUNCTION)
    char *name;
    check(api.core_create(&core));
    check(api.core_get_property(core, "CPU", "FULL_DEVICE_NAME", &name));
}

void subject_open(const workload *job) {
    char threads[16];
    ovc_model *model;
    snprintf(threads, sizeof threads, "%d", job->threads);
    check(api.core_read_model(core, job->model, NULL, &model));
    check(api.core_compile_model(core, model, "CPU", 8, &compiled, "INFERENCE_NUM_THREADS", threads,
                                 "EXECUTION_MODE_HINT", "ACCURACY", "INFERENCE_PRECISION_HINT", "f32",
                                 "ENABLE_CPU_PINNING", "NO"));
    api.model_free(model);
    check(api.compiled_model_create_infer_request(compiled, &request));
}

static void bind(const ovc_port *port, const rabbet_tensor *tensor) {
    ovc_tensor *wrapped;
    check(api.tensor_create_from_host_ptr(tensor->dtype == RABBET_FLOAT32 ? OVC_F32 : OVC_I64,
                                          (ovc_shape){(int64_t)tensor->rank, (int64_t *)tensor->shape}, tensor->data,
                                          &wrapped));
    check(api.infer_request_set_tensor_by_const_port(request, port, wrapped));
}

void subject_bind(const workload *job) {
    for (size_t i = 0; i < job->input_count; i++) {
        ovc_port *port;
        check(api.compiled_model_input_by_name(compiled, job->input_names[i], &port));
        bind(port, &job->inputs[i]);
    }
    check(api.compiled_model_output_by_name(compiled, job->output_name, &output));
    if (job->output.data)
        bind(output, &job->output);
}

const float *subject_run(const workload *job) {
    void *data = job->output.data;
    check(api.infer_request_infer(request));
    if (!data) {
        ovc_tensor *result;
        check(api.infer_request_get_tensor_by_const_port(request, output, &result));
        check(api.tensor_data(result, &data));
        api.tensor_free(result);
    }
    return data;
}
