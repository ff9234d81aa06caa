/* The options of the RKNN backend. */
#include "backends/rknn/rockchip.h"
#include "base/checked.h"
#include "base/error.h"

#include <string.h>

static const struct {
    const char *name;
    core_choice choice;
} core_choices[] = {
    {"auto", {.mask = RK_ANY_CORE}},
    {"each", {.spread = true}},
    {"all", {.mask = RK_ALL_CORES}},
    {"0", {.mask = 1}},
    {"1", {.mask = 2}},
    {"2", {.mask = 4}},
    {"0,1", {.mask = 3}},
    {"0,1,2", {.mask = 7}},
};

static rabbet_status parse_cores(const char *text, core_choice *out_choice, rabbet_error *error) {
    for (size_t i = 0; i < COUNT_OF(core_choices); i++) {
        if (strcmp(core_choices[i].name, text) == 0) {
            *out_choice = core_choices[i].choice;
            return RABBET_OK;
        }
    }
    return fail(error, RABBET_INVALID_ARGUMENT,
                "the core is '%.40s'; it must be auto, each, all, 0, 1, 2, '0,1' or '0,1,2'", text);
}

static rabbet_status mark_frames(rabbet_backend_model *model, const rabbet_backend_request *request, const char *names,
                                 rabbet_error *error) {
    char *rest = arena_string(&model->memory, names);
    if (!rest)
        return fail_memory(error);
    for (const char *name; (name = strsep(&rest, ","));) {
        size_t index = 0;
        while (index < request->input_count && strcmp(request->inputs[index]->name, name) != 0)
            index++;
        if (index == request->input_count)
            return fail(error, RABBET_NOT_FOUND, "the option 'frames' names '%.200s', which is not an input", name);
        model->orders[index] = CAMERA_FRAME;
    }
    /* The runtime may convert a frame on the CPU, into memory that only it can flush. */
    model->syncs_caches = false;
    return RABBET_OK;
}

rabbet_status rockchip_read_options(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error) {
    for (size_t i = 0; i < request->option_count; i++) {
        const rabbet_option *option = &request->options[i];
        if (strcmp(option->key, "core") == 0)
            TRY(parse_cores(option->value, &model->cores, error));
        else if (strcmp(option->key, "frames") == 0)
            TRY(mark_frames(model, request, option->value, error));
        else
            return fail(error, RABBET_INVALID_ARGUMENT, "rknn has no option '%.200s'; it has core and frames",
                        option->key);
    }
    return RABBET_OK;
}
