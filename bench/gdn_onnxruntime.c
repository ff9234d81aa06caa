/* ONNX Runtime's LinearAttention at its best: nothing allocated or copied in a run, and threads that spin. */
#include "gdn.h"

#include "backends/onnxruntime/abi.h"
#include "base/checked.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static ortc_api api;
static OrtSession *session;
static OrtValue *query, *key, *value, *decay, *beta, *output, **state_values;

static void check(const OrtStatus *status) {
    if (status)
        give_up(api.GetErrorMessage(status));
}

static void discard_log(void *user, unsigned severity, const char *category, const char *id, const char *place,
                        const char *message) {
    (void)user, (void)severity, (void)category, (void)id, (void)place, (void)message;
}

#define COPY_SLOT(slot, result, name, ...) memcpy(&api.name, &slots[slot], sizeof api.name);

static void open_session(const char *path, const char *model, int threads) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        give_up(dlerror());
    const ortc_function *slots =
        ((const ortc_base *(*)(void))dlsym(library, "OrtGetApiBase"))()->GetApi(ORTC_API_VERSION);
    ORTC_FUNCTIONS(COPY_SLOT)
    OrtEnv *environment;
    OrtSessionOptions *options;
    check(api.CreateEnvWithCustomLogger(discard_log, NULL, ORTC_LOG_ERROR, "gdn", &environment));
    check(api.CreateSessionOptions(&options));
    check(api.SetIntraOpNumThreads(options, threads));
    check(api.AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "1"));
    check(api.AddSessionConfigEntry(options, "session.set_denormal_as_zero", "1"));
    check(api.CreateSession(environment, model, options, &session));
}

/* A batch of one, of `rank` axes in all. */
static OrtValue *wrap(const float *data, size_t rank, size_t first, size_t second, size_t third) {
    const unsigned onnx_float = 1;
    const int64_t shape[] = {1, (int64_t)first, (int64_t)second, (int64_t)third};
    OrtMemoryInfo *cpu;
    OrtValue *tensor;
    check(api.CreateCpuMemoryInfo(ORTC_DEVICE_ALLOCATOR, ORTC_DEFAULT_MEMORY, &cpu));
    check(api.CreateTensorWithDataAsOrtValue(cpu, (void *)data, first * second * third * sizeof *data, shape, rank,
                                             onnx_float, &tensor));
    return tensor;
}

void linear_attention_open(const char *library, const char *model, int threads, const rabbet_gdn_call *call,
                           size_t states) {
    open_session(library, model, threads);
    size_t heads = call->value_heads, keys = heads * call->key_size, values = heads * call->value_size;
    query = wrap(call->query, 3, call->tokens, keys, 1);
    key = wrap(call->key, 3, call->tokens, keys, 1);
    value = wrap(call->value, 3, call->tokens, values, 1);
    decay = wrap(call->decay, 3, call->tokens, call->decay_per_channel ? keys : heads, 1);
    beta = wrap(call->beta, 3, call->tokens, heads, 1);
    output = wrap(call->output, 3, call->tokens, values, 1);
    state_values = calloc(states, sizeof(OrtValue *));
    if (!state_values)
        give_up("out of memory");
    for (size_t state = 0; state < states; state++)
        state_values[state] =
            wrap(call->state + state * keys * call->value_size, 4, heads, call->key_size, call->value_size);
}

void linear_attention_run(size_t state) {
    static const char *const input_names[] = {"query", "key", "value", "state", "decay", "beta"};
    static const char *const output_names[] = {"output", "new_state"};
    const OrtValue *inputs[] = {query, key, value, state_values[state], decay, beta};
    OrtValue *outputs[] = {output, state_values[state]};
    check(api.Run(session, NULL, input_names, inputs, COUNT_OF(input_names), output_names, COUNT_OF(output_names),
                  outputs));
}
