/* LiteRT's options, and making an interpreter with them. */
#include "backends/litert/litert.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The vendor ignores a key that it does not know, and these few are all that its CPU side has for a caller. */
static const char *const cpu_keys[] = {"flags", "kernel_mode", "hint_fully_delegated_to_single_delegate", NULL};

static rabbet_status add_option(rabbet_backend_model *model, const rabbet_option *option, rabbet_error *error) {
    bool for_cpu = text_in_list(option->key, cpu_keys);
    if (!for_cpu && !model->gpu_options)
        return fail(error, RABBET_INVALID_ARGUMENT, "LiteRT has no CPU option '%s'; it has %s, %s and %s", option->key,
                    cpu_keys[0], cpu_keys[1], cpu_keys[2]);
    if (strcmp(option->key, "precision") == 0)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "'precision' is set through rabbet's own option, which is reported");
    if (strpbrk(option->key, "\r\n= \t") || strpbrk(option->value, "\r\n"))
        return fail(error, RABBET_INVALID_ARGUMENT, "the option '%s' needs a key of one word and a value of one line",
                    option->key);
    const char **text = for_cpu ? &model->cpu_options : &model->gpu_options;
    *text = arena_format(&model->memory, "%s%s = %s\n", *text, option->key, option->value);
    return *text ? RABBET_OK : fail_memory(error);
}

rabbet_status litert_choose_options(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error) {
    bool on_gpu = model->accelerators & LRT_GPU;
    model->profiles = request->profile;
    bool half = strcmp(request->precision, "f16") == 0;
    if (strcmp(request->precision, "f32") != 0 && !(on_gpu && half))
        return fail(error, RABBET_UNSUPPORTED, "it has no %s mode on this device", request->precision);
    model->cpu_options = arena_format(&model->memory, "num_threads = %u\nkernel_mode = \"%s\"\n", request->threads,
                                      request->optimize ? "xnnpack" : "builtin");
    /* Left alone, the GPU computes in f16. */
    if (on_gpu)
        model->gpu_options = arena_format(&model->memory, "precision = %d\n", half ? LRT_GPU_F16 : LRT_GPU_F32);
    if (!model->cpu_options || (on_gpu && !model->gpu_options))
        return fail_memory(error);
    for (size_t i = 0; i < request->option_count; i++)
        TRY(add_option(model, &request->options[i], error));
    return RABBET_OK;
}

/* Takes `text`, which may be NULL. */
static rabbet_status attach(const lrt_api *api, lrt_options *options, const char *identifier, char *text,
                            rabbet_error *error) {
    lrt_opaque_options *opaque;
    if (!text || api->CreateOpaqueOptions(identifier, text, free, &opaque) != 0) {
        free(text);
        return fail_memory(error);
    }
    return litert_check(api->AddOpaqueOptions(options, opaque), RABBET_COMPILE_FAILED, error);
}

static rabbet_status fill_options(const rabbet_backend_model *model, lrt_options *options, rabbet_error *error) {
    const lrt_api *api = model->api;
    TRY(litert_check(api->SetOptionsHardwareAccelerators(options, model->accelerators), RABBET_COMPILE_FAILED, error));
    if (model->gpu_options)
        TRY(attach(api, options, "gpu_options", strdup(model->gpu_options), error));
    if (model->profiles)
        TRY(attach(api, options, "runtime_options_string", strdup("enable_profiling = true\n"), error));
    /* The vendor closes the descriptor that it is given, and takes 0 for none. */
    int weights = model->weights < 0 ? -1 : fcntl(model->weights, F_DUPFD_CLOEXEC, 1);
    if (model->weights >= 0 && weights < 0)
        return fail_system(error, "cannot open the packed weights again");
    /* The identifier changed in release 2.4, and options under an unknown one are ignored. */
    static const char *const identifiers[] = {"cpu_options", "xnnpack"};
    rabbet_status status = RABBET_OK;
    for (size_t i = 0; i < COUNT_OF(identifiers) && status == RABBET_OK; i++) {
        char *text;
        bool made = asprintf(&text, "%sweight_cache_file_descriptor = %d\n", model->cpu_options, weights) >= 0;
        status = attach(api, options, identifiers[i], made ? text : NULL, error);
    }
    if (status != RABBET_OK)
        file_close(&weights);
    return status;
}

rabbet_status litert_create_compiled(const rabbet_backend_model *model, lrt_compiled_model **out_compiled,
                                     rabbet_error *error) {
    const lrt_api *api = model->api;
    lrt_options *options;
    litert_forget_complaints();
    TRY(litert_check(api->CreateOptions(&options), RABBET_OUT_OF_MEMORY, error));
    rabbet_status status = fill_options(model, options, error);
    if (status == RABBET_OK)
        status = litert_check(api->CreateCompiledModel(model->environment, model->graph, options, out_compiled),
                              RABBET_COMPILE_FAILED, error);
    api->DestroyOptions(options);
    return status;
}
