/* The subject that calls LiteRT itself, on a bare file with one signature of float32 tensors. */
#include "subject.h"

#include "backends/litert/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FLOAT32 = 1
};

static lrt_api api;
static int (*create_model_from_file)(lrt_environment *, const char *, lrt_model **);
static lrt_environment *environment;
static lrt_compiled_model *compiled;
static lrt_buffer *inputs[MOST_INPUTS];
static lrt_buffer *output;

static void check(int status) {
    if (status)
        subject_fail("LiteRT failed");
}

#define FIND_FUNCTION(result, name, ...) api.name = (__typeof__(api.name))dlsym(library, "LiteRt" #name);

void subject_load_runtime(const workload *job) {
    void *library = dlopen(job->runtime, RTLD_NOW);
    if (!library || !freopen("/dev/null", "w", stderr))
        subject_fail("cannot load LiteRT");
    LRT_FUNCTIONS(FIND_FUNCTION)
    create_model_from_file = (__typeof__(create_model_from_file))dlsym(library, "LiteRtCreateModelFromFile");
    check(api.CreateEnvironment(1, &(lrt_environment_option){LRT_ACCELERATORS, {LRT_ANY_INTEGER, .integer = LRT_CPU}},
                                &environment));
}

void subject_open(const workload *job) {
    lrt_model *model;
    lrt_options *options;
    lrt_opaque_options *opaque;
    char *text;
    check(create_model_from_file(environment, job->model, &model));
    check(api.CreateOptions(&options));
    check(api.SetOptionsHardwareAccelerators(options, LRT_CPU));
    check(asprintf(&text, "num_threads = %d\n", job->threads) < 0);
    check(api.CreateOpaqueOptions("cpu_options", text, free, &opaque));
    check(api.AddOpaqueOptions(options, opaque));
    check(api.CreateCompiledModel(environment, model, options, &compiled));
}

static lrt_buffer *wrap(const rabbet_tensor *tensor) {
    lrt_type type = {FLOAT32, {.rank = (unsigned)tensor->rank}};
    for (size_t axis = 0; axis < tensor->rank; axis++)
        type.layout.dimensions[axis] = (int32_t)tensor->shape[axis];
    lrt_buffer *buffer;
    check(api.CreateTensorBufferFromHostMemory(&type, tensor->data, tensor->byte_size, NULL, &buffer));
    return buffer;
}

void subject_bind(const workload *job) {
    for (size_t i = 0; i < job->input_count; i++)
        inputs[i] = wrap(&job->inputs[i]);
    output = wrap(&job->output);
}

const float *subject_run(const workload *job) {
    check(api.RunCompiledModel(compiled, 0, job->input_count, inputs, 1, &output));
    return job->output.data;
}
