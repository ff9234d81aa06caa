/* Compiling a tiny model, since the vendor looks at the hardware only when it has something to compile. */
#include "backends/litert/litert.h"
#include "base/error.h"

#include <stdalign.h>

/* A TFLite file with one RELU.  */
/* clang-format off */
static alignas(16) const uint8_t probe_model[] = {
    28, 0, 0, 0, 84, 70, 76, 51, 20, 0, 24, 0, 20, 0, 16, 0, 12, 0, 0, 0, 8, 0, 0, 0, 0, 0, 4, 0, 20, 0, 0, 0, 20, 0, 0,
    0, 20, 0, 0, 0, 32, 0, 0, 0, 220, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 8, 0, 0, 0, 4, 0, 4, 0, 4, 0, 0, 0,
    1, 0, 0, 0, 16, 0, 0, 0, 12, 0, 20, 0, 16, 0, 12, 0, 8, 0, 4, 0, 12, 0, 0, 0, 16, 0, 0, 0, 60, 0, 0, 0, 64, 0, 0, 0,
    68, 0, 0, 0, 1, 0, 0, 0, 16, 0, 0, 0, 0, 0, 10, 0, 12, 0, 0, 0, 8, 0, 4, 0, 10, 0, 0, 0, 8, 0, 0, 0, 12, 0, 0, 0, 1,
    0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 52, 0, 0,
    0, 4, 0, 0, 0, 224, 255, 255, 255, 8, 0, 0, 0, 12, 0, 0, 0, 1, 0, 0, 0, 121, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 4, 0,
    0, 0, 12, 0, 12, 0, 8, 0, 0, 0, 0, 0, 4, 0, 12, 0, 0, 0, 8, 0, 0, 0, 12, 0, 0, 0, 1, 0, 0, 0, 120, 0, 0, 0, 2, 0, 0,
    0, 1, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0, 0, 16, 0, 0, 0, 12, 0, 12, 0, 11, 0, 0, 0, 0, 0, 4, 0, 12, 0, 0, 0, 19, 0, 0, 0,
    0, 0, 0, 19
};
/* clang-format on */

rabbet_status litert_compile_probe(const lrt_api *api, lrt_environment *environment, int accelerators,
                                   rabbet_error *error) {
    rabbet_backend_model probe = {.api = api,
                                  .environment = environment,
                                  .accelerators = accelerators,
                                  .weights = -1,
                                  .cpu_options = "num_threads = 1\n"};
    TRY(litert_check(api->CreateModelFromBuffer(environment, probe_model, sizeof probe_model, &probe.graph),
                     RABBET_UNSUPPORTED, error));
    lrt_compiled_model *compiled;
    rabbet_status status = litert_create_compiled(&probe, &compiled, error);
    if (status == RABBET_OK) {
        if (litert_read_placement(&probe, compiled, error) != RABBET_OK)
            status = fail(error, RABBET_UNSUPPORTED, "its GPU accelerator does not start");
        api->DestroyCompiledModel(compiled);
    }
    api->DestroyModel(probe.graph);
    return status;
}

/* XNNPACK reads /proc and /sys at its first use. */
rabbet_status litert_prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error) {
    (void)request;
    return litert_compile_probe(&runtime->api, runtime->cpu, LRT_CPU, error);
}
