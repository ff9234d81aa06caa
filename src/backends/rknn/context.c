/* Making the vendor's contexts, and putting them on cores. */
#include "backends/rknn/rockchip.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    VENDOR_NICENESS = -19
};

/* Linux keeps one for each thread. */
typedef struct niceness {
    int of_caller;
    int of_main_thread;
} niceness;

static niceness read_niceness(void) {
    return (niceness){getpriority(PRIO_PROCESS, 0), getpriority(PRIO_PROCESS, (id_t)getpid())};
}

/* Releases older than RK_KEEP_PRIORITY ignore it. Lowering a priority needs no privilege. */
static void restore_niceness(niceness before) {
    niceness after = read_niceness();
    if (after.of_caller == VENDOR_NICENESS)
        setpriority(PRIO_PROCESS, 0, before.of_caller);
    if (after.of_main_thread == VENDOR_NICENESS)
        setpriority(PRIO_PROCESS, (id_t)getpid(), before.of_main_thread);
}

blame_text rockchip_blame(const rabbet_backend_model *model) {
    blame_text blame = {""};
    if (model->origin.custom_operators[0])
        text_append(blame.text, sizeof blame.text, "the model has custom operators (%s), which rabbet cannot register",
                    model->origin.custom_operators);
    return blame;
}

static rabbet_status initialize(const rabbet_backend_model *model, rk_context *out_context, rabbet_error *error) {
    if (!model->file.size || model->file.size > UINT32_MAX)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model has %zu bytes; the runtime takes less than 4 GiB",
                    model->file.size);
    /* The vendor does not promise to leave the bytes alone, and the mapping is read-only. */
    void *copy = malloc(model->file.size);
    if (!copy)
        return fail_memory(error);
    memcpy(copy, model->file.bytes, model->file.size);
    file_forget_pages(model->file);
    uint32_t flags = RK_KEEP_PRIORITY | (model->syncs_caches ? RK_CALLER_SYNCS_INPUTS | RK_CALLER_SYNCS_OUTPUTS : 0);
    int result = model->api->init(out_context, copy, (uint32_t)model->file.size, flags, NULL);
    free(copy);
    rabbet_status status = rockchip_check(result, "rknn_init", RABBET_BACKEND_UNAVAILABLE, error);
    if (status == RABBET_OK)
        return status;
    if (model->origin.custom_operators[0])
        error_prefix(error, status, "%s", rockchip_blame(model).text);
    if (model->origin.is_encrypted)
        return fail_within(error, status, "an encrypted model does not load in '%s', version %s",
                           model->runtime->host->library_path, model->runtime->identity.version);
    /* Without a driver the code is the general one, not that for a missing device. */
    return fail_within(error, status, "a model from toolkit %s for %s does not load in '%s', version %s%s",
                       model->origin.toolkit, model->origin.chips, model->runtime->host->library_path,
                       model->runtime->identity.version,
                       result == -1 ? " (is the rknpu driver loaded, and its device open to this user?)" : "");
}

rabbet_status rockchip_create_context(rabbet_backend_model *model, rk_context *out_context, rabbet_error *error) {
    pthread_mutex_lock(&model->lock);
    niceness before = read_niceness();
    rabbet_status status = model->has_original ? rockchip_check(model->api->dup_context(&model->original, out_context),
                                                                "rknn_dup_context", RABBET_BACKEND_UNAVAILABLE, error)
                                               : initialize(model, out_context, error);
    restore_niceness(before);
    pthread_mutex_unlock(&model->lock);
    return status;
}

rabbet_status rockchip_demand_cores(const rabbet_backend_model *model, rk_context context, int mask,
                                    rabbet_error *error) {
    rabbet_status status =
        model->api->set_core_mask
            ? rockchip_check(model->api->set_core_mask(context, mask), "rknn_set_core_mask", RABBET_UNSUPPORTED, error)
            : fail(error, RABBET_UNSUPPORTED, "the runtime has no rknn_set_core_mask");
    return status == RABBET_OK
               ? status
               : fail_within(error, status,
                             "the NPU does not take the core mask %#x; on a chip with one core, ask for auto",
                             (unsigned)mask);
}

static bool accepts_mask(const rabbet_backend_model *model, int mask) {
    return rockchip_demand_cores(model, model->original, mask, NULL) == RABBET_OK;
}

rabbet_status rockchip_probe_cores(rabbet_backend_model *model, rabbet_error *error) {
    core_choice *cores = &model->cores;
    if (!cores->spread && cores->mask != RK_ALL_CORES)
        return cores->mask == RK_ANY_CORE ? RABBET_OK
                                          : rockchip_demand_cores(model, model->original, cores->mask, error);
    while (cores->spread && model->core_count < RK_MAX_CORES && accepts_mask(model, 1 << model->core_count))
        model->core_count++;
    /* Runtimes up to 1.5.2 have no mask for all cores, and take one that names them. */
    static const int whole_chips[] = {RK_ALL_CORES, 7, 3, RK_ANY_CORE};
    for (size_t i = 0;
         !cores->spread && (cores->mask = whole_chips[i]) != RK_ANY_CORE && !accepts_mask(model, cores->mask);)
        i++;
    if (cores->spread ? !model->core_count : cores->mask == RK_ANY_CORE) {
        *cores = (core_choice){.mask = RK_ANY_CORE};
        vendor_log(model->runtime->host, RABBET_LOG_WARNING, ROCKCHIP_NAME,
                   "the NPU takes no core mask, as when it has one core, so the driver places each run");
    }
    return RABBET_OK;
}
