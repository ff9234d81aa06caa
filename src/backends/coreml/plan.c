/* Core ML's compute plan: where it means to run each operation, and what share of the time it expects that to take. */
#include "backends/coreml/coreml.h"

#include "base/error.h"
#include "base/limits.h"

#include <stdlib.h>
#include <time.h>

unsigned ml_plan_seconds = 120;

/* Core ML cannot be told to give up, so whichever of the two sides comes last frees this. */
typedef struct delivery {
    /** A copy, since the runtime may have ended by the time a late plan comes. */
    objc_api api;
    objc_block handler;
    pthread_mutex_t lock;
    pthread_cond_t arrived;
    bool done;
    bool is_abandoned;
    /* Retained, as they belong to a pool of another thread. */
    objc_id plan;
    objc_id problem;
} delivery;

static void destroy_delivery(delivery *self) {
    pthread_cond_destroy(&self->arrived);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static void deliver(const objc_block *block, objc_id plan, objc_id problem) {
    delivery *self = block->user;
    pthread_mutex_lock(&self->lock);
    bool is_abandoned = self->is_abandoned;
    self->plan = is_abandoned ? NULL : self->api.objc_retain(plan);
    self->problem = is_abandoned ? NULL : self->api.objc_retain(problem);
    self->done = true;
    pthread_cond_signal(&self->arrived);
    pthread_mutex_unlock(&self->lock);
    if (is_abandoned)
        destroy_delivery(self);
}

static rabbet_status load_plan(const objc_api *api, objc_id url, objc_id configuration, objc_id *out_plan,
                               rabbet_error *error) {
    if (!api->MLComputePlan)
        return fail(error, RABBET_UNSUPPORTED, "a profile needs Core ML's compute plan, which came with macOS 14.4");
    delivery *self = malloc(sizeof *self);
    if (!self)
        return fail_memory(error);
    *self = (delivery){.api = *api, .handler = ml_block(api, (void (*)(void))deliver, self)};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->arrived, NULL);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += ml_plan_seconds;
    SEND(api, api->MLComputePlan, load_plan, url, configuration, &self->handler);
    pthread_mutex_lock(&self->lock);
    while (!self->done && pthread_cond_timedwait(&self->arrived, &self->lock, &deadline) == 0)
        continue;
    bool is_late = self->is_abandoned = !self->done;
    pthread_mutex_unlock(&self->lock);
    if (is_late)
        return fail(error, RABBET_TIMED_OUT, "Core ML made no compute plan in %u seconds", ml_plan_seconds);
    *out_plan = api->objc_autorelease(self->plan);
    objc_id problem = api->objc_autorelease(self->problem);
    destroy_delivery(self);
    return *out_plan ? RABBET_OK : ml_fail(api, problem, RABBET_UNSUPPORTED, "make a compute plan", error);
}

/* Called directly, since the function that sends a message with a floating result differs among processors. */
static double weight_of(const objc_api *api, objc_id cost) {
    if (!cost)
        return 0;
    objc_sel selector = api->sel_registerName("weight");
    double (*method)(objc_id, objc_sel) =
        (double (*)(objc_id, objc_sel))api->class_getMethodImplementation(api->object_getClass(cost), selector);
    return method(cost, selector);
}

/* What has no device, such as a constant, does not run. */
static rabbet_status add_operator(rabbet_backend_model *model, objc_id name, objc_id type, objc_id usage, objc_id cost,
                                  rabbet_error *error) {
    const objc_api *api = &model->runtime->api;
    objc_id device = SEND(api, usage, preferred_device);
    if (!device)
        return RABBET_OK;
    operator_report report = {
        .name = arena_string(&model->memory, ml_text(api, name)),
        .type = arena_string(&model->memory, ml_text(api, type)),
        .device = ml_device_kind(api, device),
        .estimated_share = weight_of(api, cost),
    };
    model->operators = arena_grow(&model->memory, model->operators, model->operator_count, sizeof report);
    if (!report.name || !report.type || !model->operators)
        return fail_memory(error);
    model->operators[model->operator_count++] = report;
    return RABBET_OK;
}

static rabbet_status add_block(rabbet_backend_model *model, objc_id plan, objc_id block, unsigned depth,
                               rabbet_error *error) {
    const objc_api *api = &model->runtime->api;
    if (depth == LIMIT_NESTING)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the model is nested more than %d deep", LIMIT_NESTING);
    objc_id operations = SEND(api, block, operations);
    for (size_t i = 0; i < SEND(api, operations, count); i++) {
        objc_id operation = SEND(api, operations, item_at, i);
        objc_id outputs = SEND(api, operation, outputs);
        objc_id type = SEND(api, operation, operator_name);
        objc_id name = SEND(api, outputs, count) ? SEND(api, SEND(api, outputs, item_at, 0), name) : type;
        TRY(add_operator(model, name, type, SEND(api, plan, operation_usage, operation),
                         SEND(api, plan, operation_cost, operation), error));
        objc_id blocks = SEND(api, operation, blocks);
        for (size_t j = 0; j < SEND(api, blocks, count); j++)
            TRY(add_block(model, plan, SEND(api, blocks, item_at, j), depth + 1, error));
    }
    return RABBET_OK;
}

rabbet_status ml_read_plan(rabbet_backend_model *model, objc_id url, objc_id configuration, rabbet_error *error) {
    const objc_api *api = &model->runtime->api;
    objc_id plan = NULL;
    TRY(load_plan(api, url, configuration, &plan, error));
    objc_id structure = SEND(api, plan, structure);
    objc_id name = ml_string(api, model->record.function.name ? model->record.function.name : "main");
    objc_id functions = SEND(api, SEND(api, structure, program), functions);
    objc_id function = name ? SEND(api, functions, item_for, name) : NULL;
    TRY(add_block(model, plan, SEND(api, function, block), 0, error));
    objc_id layers = SEND(api, SEND(api, structure, network), layers);
    for (size_t i = 0; i < SEND(api, layers, count); i++) {
        objc_id layer = SEND(api, layers, item_at, i);
        TRY(add_operator(model, SEND(api, layer, name), SEND(api, layer, type), SEND(api, plan, layer_usage, layer),
                         NULL, error));
    }
    return model->operator_count
               ? RABBET_OK
               : fail(error, RABBET_UNSUPPORTED, "Core ML's compute plan has no operations for this model");
}
