/* The subject that calls ONNX Runtime itself, with the vendor's defaults: all optimisations, and threads that spin. */
#include "subject.h"

#include "backends/onnxruntime/abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static ortc_api api;
static OrtEnv *environment;
static OrtSession *session;
static OrtValue *inputs[MOST_INPUTS];
/* The result, and the buffer that the next state is written to. */
static OrtValue *outputs[2];

static void check(const OrtStatus *status) {
    if (status)
        subject_fail(api.GetErrorMessage(status));
}

static void discard_log(void *user, unsigned severity, const char *category, const char *id, const char *place,
                        const char *message) {
    (void)user, (void)severity, (void)category, (void)id, (void)place, (void)message;
}

#define COPY_SLOT(slot, result, name, ...) memcpy(&api.name, &slots[slot], sizeof api.name);

void subject_load_runtime(const workload *job) {
    void *library = dlopen(job->runtime, RTLD_NOW);
    if (!library)
        subject_fail(dlerror());
    const ortc_function *slots =
        ((const ortc_base *(*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(ORTC_API_VERSION);
    ORTC_FUNCTIONS(COPY_SLOT)
    check(api.CreateEnvWithCustomLogger(discard_log, NULL, ORTC_LOG_ERROR, "direct", &environment));
}

void subject_open(const workload *job) {
    OrtSessionOptions *options;
    check(api.CreateSessionOptions(&options));
    check(api.SetIntraOpNumThreads(options, job->threads));
    check(api.CreateSession(environment, job->model, options, &session));
}

static OrtValue *wrap(const rabbet_tensor *tensor) {
    OrtMemoryInfo *cpu;
    OrtValue *value;
    check(api.CreateCpuMemoryInfo(ORTC_DEVICE_ALLOCATOR, ORTC_DEFAULT_MEMORY, &cpu));
    check(api.CreateTensorWithDataAsOrtValue(cpu, tensor->data, tensor->byte_size, tensor->shape, tensor->rank,
                                             tensor->dtype, &value));
    return value;
}

void subject_bind(const workload *job) {
    for (size_t i = 0; i < job->input_count; i++)
        inputs[i] = wrap(&job->inputs[i]);
    if (job->output.data)
        outputs[0] = wrap(&job->output);
    if (job->state_output) {
        rabbet_tensor spare = job->inputs[job->input_count - 1];
        spare.data = aligned_alloc(64, spare.byte_size);
        outputs[1] = wrap(&spare);
    }
}

const float *subject_run(const workload *job) {
    void *data = job->output.data;
    if (!data) {
        api.ReleaseValue(outputs[0]);
        outputs[0] = NULL;
    }
    const char *names[] = {job->output_name, job->state_output};
    check(api.Run(session, NULL, job->input_names, (const OrtValue *const *)inputs, job->input_count, names,
                  job->state_output ? 2 : 1, outputs));
    if (job->state_output) {
        OrtValue *former = inputs[job->input_count - 1];
        inputs[job->input_count - 1] = outputs[1];
        outputs[1] = former;
    }
    if (!data)
        check(api.GetTensorMutableData(outputs[0], &data));
    return data;
}
