/* One prediction: wrap the inputs, offer memory for the outputs, and fetch what Core ML put elsewhere. */
#include "backends/coreml/coreml.h"

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

/* Whether Core ML can use the slot's bound memory as a tensor of this type and shape. */
static bool is_usable(const ml_slot *slot, const rabbet_tensor *type) {
    return slot->bound.data && tensors_alike(&slot->bound, type) &&
           (uintptr_t)slot->bound.data % dtype_alignment(type->dtype) == 0;
}

static rabbet_status find_memory(ml_slot *slot, const rabbet_tensor *type, const rabbet_tensor **out_memory,
                                 rabbet_error *error) {
    bool usable = is_usable(slot, type);
    if (!usable)
        TRY(tensor_reserve(&slot->staged, type, error));
    *out_memory = usable ? &slot->bound : slot->staged;
    return RABBET_OK;
}

static rabbet_status add_input(const objc_api *api, const coreml_feature *feature, ml_slot *slot, objc_id values,
                               rabbet_error *error) {
    const rabbet_tensor *memory;
    objc_id array;
    TRY(find_memory(slot, &(rabbet_tensor){.dtype = feature->dtype, .rank = slot->bound.rank, .shape = slot->shape},
                    &memory, error));
    if (memory != &slot->bound)
        TRY(tensor_cast(&slot->bound, memory, error));
    TRY(ml_array_wrap(api, memory, &array, error));
    return ml_set_item(api, values, feature->name, SEND(api, api->MLFeatureValue, feature_from, array))
               ? RABBET_OK
               : fail_memory(error);
}

static rabbet_status make_inputs(rabbet_backend_session *session, objc_id *out_inputs, rabbet_error *error) {
    const objc_api *api = &session->model->runtime->api;
    const coreml_features *features = &session->model->record.function.inputs;
    objc_id values = ml_new(api, api->NSMutableDictionary);
    for (size_t i = 0; i < features->count; i++) {
        rabbet_status status = add_input(api, &features->items[i], &session->inputs[i], values, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "input '%s'", features->items[i].name);
    }
    objc_id problem = NULL;
    objc_id blank = values ? SEND(api, api->MLDictionaryFeatureProvider, allocate) : NULL;
    *out_inputs = api->objc_autorelease(SEND(api, blank, init_features, values, &problem));
    return *out_inputs ? RABBET_OK : ml_fail(api, problem, RABBET_RUN_FAILED, "take the inputs", error);
}

static bool has_one_shape(const coreml_feature *feature) {
    const coreml_range *range = feature->ranges;
    size_t size;
    return feature->range_count == 1 && shapes_equal(range->rank, range->lower, range->rank, range->upper) &&
           shape_byte_size(feature->dtype, range->rank, range->lower, &size) && size;
}

/* A backing of the wrong shape is an error, so an output whose shape varies gets none. */
static rabbet_status offer_backings(rabbet_backend_session *session, objc_id options, bool *out_offered,
                                    rabbet_error *error) {
    const objc_api *api = &session->model->runtime->api;
    const coreml_features *features = &session->model->record.function.outputs;
    objc_id backings = ml_new(api, api->NSMutableDictionary);
    for (size_t i = 0; i < features->count; i++) {
        const coreml_feature *feature = &features->items[i];
        ml_slot *slot = &session->outputs[i];
        slot->backing = NULL;
        /* Core ML may refuse a backing, and with state a second try could apply the step twice. */
        if (session->without_backings || session->model->record.stateful || !has_one_shape(feature))
            continue;
        TRY(find_memory(
            slot,
            &(rabbet_tensor){.dtype = feature->dtype, .rank = feature->ranges->rank, .shape = feature->ranges->lower},
            &slot->offered, error));
        TRY(ml_array_wrap(api, slot->offered, &slot->backing, error));
        if (!ml_set_item(api, backings, feature->name, slot->backing))
            return fail_memory(error);
        *out_offered = true;
    }
    if (*out_offered)
        SEND(api, options, set_backings, backings);
    return RABBET_OK;
}

/* `out_refused` is whether Core ML failed with backings, which may be all that it minded. */
static rabbet_status try_prediction(rabbet_backend_session *session, objc_id inputs, objc_id *out_results,
                                    bool *out_refused, rabbet_error *error) {
    rabbet_backend_model *model = session->model;
    const objc_api *api = &model->runtime->api;
    objc_id options = ml_new(api, api->MLPredictionOptions);
    objc_id problem = NULL;
    bool offered = false;
    if (!options)
        return fail_memory(error);
    TRY(offer_backings(session, options, &offered, error));
    *out_results = session->state
                       ? SEND(api, model->loaded, predict_with_state, inputs, session->state, options, &problem)
                       : SEND(api, model->loaded, predict, inputs, options, &problem);
    /* Until the results are safe, the caller cannot know whether the state has moved on. */
    session->state_is_lost = model->record.stateful;
    *out_refused = !*out_results && offered;
    return *out_results ? RABBET_OK : ml_fail(api, problem, RABBET_RUN_FAILED, "run the model", error);
}

static rabbet_status predict(rabbet_backend_session *session, objc_id inputs, objc_id *out_results,
                             rabbet_error *error) {
    bool refused = false;
    rabbet_status status = try_prediction(session, inputs, out_results, &refused, error);
    session->without_backings |= refused;
    if (!refused)
        return status;
    status = try_prediction(session, inputs, out_results, &refused, error);
    session->without_backings = status == RABBET_OK;
    const rabbet_backend_host *host = session->model->runtime->host;
    if (status == RABBET_OK && host->log_level >= RABBET_LOG_WARNING)
        host->log(host->log_user, RABBET_LOG_WARNING,
                  "coreml: a run failed with output backings, so this session copies its results from now on");
    return status;
}

static rabbet_status fetch(const objc_api *api, objc_id array, ml_slot *slot, rabbet_error *error) {
    if (array && array == slot->backing) {
        slot->result = slot->offered;
        return RABBET_OK;
    }
    int64_t shape[RABBET_MAX_RANK];
    rabbet_tensor type;
    TRY(ml_array_describe(api, array, shape, &type, error));
    /* Other memory must not take the place of a backing, which the array may lie in. */
    if (slot->backing && !shapes_equal(type.rank, shape, slot->offered->rank, slot->offered->shape))
        return fail(error, RABBET_RUN_FAILED, "Core ML gave %s where the model declares %s", tensor_format(&type).text,
                    tensor_format(slot->offered).text);
    TRY(find_memory(slot, &type, &slot->result, error));
    return ml_array_copy(api, array, slot->result, error);
}

static rabbet_status collect(const objc_api *api, objc_id results, const coreml_feature *feature, ml_slot *slot,
                             rabbet_error *error) {
    objc_id name = ml_string(api, feature->name);
    objc_id value = name ? SEND(api, results, feature_for, name) : NULL;
    TRY(fetch(api, SEND(api, value, array_value), slot, error));
    const rabbet_tensor *given = slot->result;
    bool fits_bound = slot->bound.data && shapes_equal(given->rank, given->shape, slot->bound.rank, slot->shape);
    if (given == &slot->bound || (!fits_bound && given->dtype == feature->dtype))
        return RABBET_OK;
    if (!fits_bound)
        TRY(tensor_reserve(&slot->converted,
                           &(rabbet_tensor){.dtype = feature->dtype, .rank = given->rank, .shape = given->shape},
                           error));
    slot->result = fits_bound ? &slot->bound : slot->converted;
    return tensor_cast(given, slot->result, error);
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    const coreml_features *outputs = &session->model->record.function.outputs;
    objc_id inputs = NULL;
    objc_id results = NULL;
    TRY(make_inputs(session, &inputs, error));
    TRY(predict(session, inputs, &results, error));
    for (size_t i = 0; i < outputs->count; i++) {
        rabbet_status status =
            collect(&session->model->runtime->api, results, &outputs->items[i], &session->outputs[i], error);
        if (status != RABBET_OK)
            return fail_within(error, status, "output '%s'", outputs->items[i].name);
    }
    session->state_is_lost = false;
    return RABBET_OK;
}

rabbet_status ml_run(rabbet_backend_session *session, rabbet_error *error) {
    rabbet_backend_model *model = session->model;
    const objc_api *api = &model->runtime->api;
    if (session->state_is_lost)
        return fail(error, RABBET_STATE_LOST,
                    "an earlier failure may have changed the model's state; reset the session");
    /* Held until the results are copied, since they may lie in memory that the model uses again. */
    pthread_mutex_lock(&model->lock);
    void *pool = api->objc_autoreleasePoolPush();
    rabbet_status status = run(session, error);
    api->objc_autoreleasePoolPop(pool);
    pthread_mutex_unlock(&model->lock);
    return status;
}
