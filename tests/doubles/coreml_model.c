/* The stand-in's Core ML. Its compiled model is a folder that keeps the specification as model.mil. */
#include "doubles/coreml_objects.h"

#include "base/checked.h"
#include "formats/file_tree.h"
#include "tensor/element.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The numbers of Core ML's fields and types are written out again here, so that a slip in rabbet's does not pass. */
enum {
    FLOAT32 = 65568,
    STATE_SIZE = 1024,
    PADDING = 3
};

static _Thread_local bool damaged;

static rabbet_dtype dtype_of(long code) {
    static const struct {
        long code;
        rabbet_dtype dtype;
    } types[] = {{65552, RABBET_FLOAT16},
                 {FLOAT32, RABBET_FLOAT32},
                 {65600, RABBET_FLOAT64},
                 {131104, RABBET_INT32},
                 {131080, RABBET_INT8}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code)
            return types[i].dtype;
    misuse("an unknown element type");
}

static object *string_of(wire_message text) {
    char copy[256] = "";
    if (text.size)
        memcpy(copy, text.bytes, size_min(text.size, sizeof copy - 1));
    return make_string(copy);
}

static const char *path_of(object *url) {
    return checked(url, "NSURL")->items[0]->text;
}

/* NULL if it is not there. */
static object *read_data(const char *folder, const char *name) {
    path_buffer path;
    mapping file;
    if (path_format(&path, NULL, "%s/%s", folder, name) != RABBET_OK ||
        file_map_path(path.text, &file, NULL) != RABBET_OK)
        return NULL;
    object *data = make("NSData");
    data->data = malloc(file.size);
    REQUIRE(data->data);
    memcpy(data->data, file.bytes, data->size = file.size);
    data->owns_data = true;
    file_unmap(&file);
    return data;
}

static void write_data(const char *folder, const char *name, const void *bytes, size_t size) {
    path_buffer path;
    REQUIRE(tree_prepare_path(folder, name, &path, NULL) == RABBET_OK &&
            file_create(path.text, bytes, size, NULL) == RABBET_OK);
}

static wire_message spec_of(const object *data) {
    return (wire_message){.bytes = data->data, .size = data->size, .damaged = &damaged};
}

static wire_message block_of(wire_message spec, const char *function) {
    wire_message body = wire_child(wire_map_entry(wire_child(spec, 502), 2, function), 2);
    return wire_child(wire_map_entry(body, 3, string_of(wire_child(body, 2))->text), 2);
}

static size_t count_fields(wire_message message, uint32_t field) {
    size_t count = 0;
    WIRE_EACH(item, message, field) {
        count++;
    }
    return count;
}

static bool outputs_are_returned(wire_message spec) {
    wire_message description = wire_child(spec, 2);
    bool returned = !wire_child(spec, 502).bytes || count_fields(description, 20) ||
                    count_fields(description, 10) == count_fields(block_of(spec, "main"), 2);
    WIRE_EACH(function, description, 20) {
        returned &=
            count_fields(function, 3) == count_fields(block_of(spec, string_of(wire_child(function, 1))->text), 2);
    }
    return returned;
}

static void write_core_data(const char *folder, wire_message spec) {
    wire_message description = wire_child(spec, 2);
    uint32_t kind = wire_child(spec, 502).bytes ? 502 : 500;
    uint8_t bytes[8192] = {[28] = 7, [36] = 'g', 'e', 'n', 'e', 'r', 'i', 'c', (uint8_t)wire_integer(spec, 1)};
    REQUIRE(description.size < sizeof bytes - 128);
    memcpy(bytes, &kind, 4);
    memcpy(bytes + 75, &description.size, 8);
    memcpy(bytes + 83, description.bytes, description.size);
    memcpy(bytes + 83 + description.size, &kind, 4);
    write_data(folder, "coremldata.bin", bytes, 99 + description.size);
}

METHOD(compile) {
    const char *package = path_of(arguments[0].object);
    object *spec = read_data(package, "Data/com.apple.CoreML/model.mlmodel");
    object *weights = read_data(package, "Data/com.apple.CoreML/weights/weight.bin");
    if (!spec || !read_data(package, "Manifest.json") || !outputs_are_returned(spec_of(spec)))
        return report(arguments[1].problem, "the package is not valid");
    if (!weights && memmem(spec->data, spec->size, "weight.bin", 10))
        return report(arguments[1].problem, "the weights are missing");
    path_buffer folder;
    const char *parent = getenv("TMPDIR");
    REQUIRE(path_format(&folder, NULL, "%s/compiled-XXXXXX", parent ? parent : "/tmp") == RABBET_OK &&
            mkdtemp(folder.text));
    write_core_data(folder.text, spec_of(spec));
    write_data(folder.text, "model.mil", spec->data, spec->size);
    write_data(folder.text, "analytics/coremldata.bin", "none", 4);
    if (weights)
        write_data(folder.text, "weights/weight.bin", weights->data, weights->size);
    snprintf(coreml_double.package_name, sizeof coreml_double.package_name, "%s", path_last_part(package));
    coreml_double.compiles++;
    return (word){add(make("NSURL"), make_string(folder.text))};
}

METHOD(set_units) {
    REQUIRE(arguments[0].number >= 0 && arguments[0].number <= 3);
    return (word){.number = self->number = arguments[0].number};
}

METHOD(keep) {
    return (word){add(self, checked(arguments[0].object, NULL))};
}

/* A model's items are its specification, its function's name and its URL. */
METHOD(load) {
    const char *path = path_of(arguments[0].object);
    object *configuration = checked(arguments[1].object, "MLModelConfiguration");
    object *spec = read_data(path, "model.mil");
    REQUIRE(path[0] == '/' && !strstr(path, "/staging/") && strlen(path) < sizeof coreml_double.loaded_path);
    if (!spec || !read_data(path, "analytics/coremldata.bin"))
        return report(arguments[2].problem, "it is not a compiled model");
    coreml_double.loads++;
    coreml_double.compute_units = configuration->number;
    memcpy(coreml_double.loaded_path, path, strlen(path) + 1);
    object *name =
        configuration->count ? configuration->items[0] : string_of(wire_child(wire_child(spec_of(spec), 2), 21));
    return (word){add(add(add(make("MLModel"), spec), name), arguments[0].object)};
}

METHOD(new_state) {
    object *state = make_owned("MLState");
    state->data = calloc(STATE_SIZE, sizeof(double));
    state->owns_data = true;
    return (word){state};
}

/* An array's items are its shape and its strides. */
static size_t element_count(const object *array) {
    size_t count = 1;
    for (size_t axis = 0; axis < array->items[0]->count; axis++)
        count *= (size_t)array->items[0]->items[axis]->number;
    return count;
}

static size_t place_of(const object *array, size_t index) {
    size_t place = 0;
    for (size_t axis = array->items[0]->count; axis-- > 0;) {
        size_t size = (size_t)array->items[0]->items[axis]->number;
        place += index % size * (size_t)array->items[1]->items[axis]->number;
        index /= size;
    }
    return place;
}

METHOD(init_array) {
    size_t width = rabbet_dtype_bits(dtype_of(arguments[2].number)) / 8;
    add(add(self, checked(arguments[1].object, "NSMutableArray")), checked(arguments[3].object, "NSMutableArray"));
    REQUIRE(arguments[0].pointer && (uintptr_t)arguments[0].pointer % width == 0 && !arguments[4].pointer);
    REQUIRE(self->items[0]->count && self->items[0]->count == self->items[1]->count && element_count(self));
    self->data = arguments[0].pointer;
    self->number = arguments[2].number;
    self->size = (place_of(self, element_count(self) - 1) + 1) * width;
    return (word){self};
}

static object *make_padded(object *shape, long type) {
    long strides[RABBET_MAX_RANK] = {0};
    long reach = 1;
    for (size_t i = 0; i < shape->count; i++) {
        size_t axis = coreml_double.transposes ? i : shape->count - 1 - i;
        strides[axis] = reach;
        reach = reach * shape->items[axis]->number + PADDING;
    }
    object *array = add(add(make("MLMultiArray"), shape), make("NSMutableArray"));
    for (size_t axis = 0; axis < shape->count; axis++)
        add(array->items[1], make_number(strides[axis]));
    array->number = coreml_double.transposes ? FLOAT32 : type;
    array->size = (place_of(array, element_count(array) - 1) + 1) * rabbet_dtype_bits(dtype_of(array->number)) / 8;
    array->data = malloc(array->size);
    array->owns_data = true;
    REQUIRE(array->data);
    memset(array->data, 0xff, array->size);
    return array;
}

METHOD(read_bytes) {
    const block *handler = arguments[0].pointer;
    free(copy_block(handler));
    if (!call_fails("getBytesWithHandler:"))
        ((void (*)(const block *, const void *, long))handler->invoke)(
            handler, self->data, (long)self->size - coreml_double.understates_size);
    return (word){0};
}

METHOD(feature_from) {
    return (word){add(make("MLFeatureValue"), checked(arguments[0].object, "MLMultiArray"))};
}

METHOD(feature_for) {
    return (word){look_up(self->items[0], checked(arguments[0].object, "NSString")->text)};
}

typedef struct prediction {
    wire_message signature;
    bool has_functions;
    double offset;
    object *first_shape;
    /** What the inputs add up to, at each position. */
    double sums[STATE_SIZE];
} prediction;

static void find_function(const object *model, prediction *work) {
    wire_message description = work->signature = wire_child(spec_of(model->items[0]), 2);
    double offset = 0;
    WIRE_EACH(function, description, 20) {
        if (wire_equals(wire_child(function, 1), model->items[1]->text)) {
            work->signature = function;
            work->has_functions = true;
            work->offset = offset;
        }
        offset += 100;
    }
}

static void sum_inputs(prediction *work, const object *inputs) {
    WIRE_EACH(feature, work->signature, work->has_functions ? 2 : 1) {
        const char *name = string_of(wire_child(feature, 1))->text;
        object *array = checked(look_up(inputs, name), "MLFeatureValue")->items[0];
        REQUIRE((uint64_t)array->number == wire_integer(wire_child(wire_child(feature, 3), 5), 2));
        work->first_shape = work->first_shape ? work->first_shape : array->items[0];
        coreml_double.input_memory = array->data;
        for (size_t i = 0; i < STATE_SIZE; i++)
            work->sums[i] +=
                (strcmp(name, "b") == 0 ? -1 : 1) *
                element_load(dtype_of(array->number), array->data, place_of(array, i % element_count(array))).real;
    }
}

static object *compute(const prediction *work, wire_message feature, const object *backings) {
    const char *name = string_of(wire_child(feature, 1))->text;
    wire_message type = wire_child(wire_child(feature, 3), 5);
    int64_t sizes[RABBET_MAX_RANK];
    size_t rank = wire_integers(type, 1, sizes, COUNT_OF(sizes));
    object *shape = rank ? make("NSMutableArray") : work->first_shape;
    REQUIRE(shape);
    for (size_t axis = 0; axis < rank; axis++)
        add(shape, make_number(sizes[axis]));
    object *array = make_padded(shape, (long)wire_integer(type, 2));
    object *backing = look_up(backings, name);
    if (backing && coreml_double.backings != BACKINGS_IGNORED) {
        REQUIRE(element_count(backing) == element_count(array) && (uint64_t)backing->number == wire_integer(type, 2));
        const word same[] = {
            {.pointer = backing->data}, {backing->items[0]}, {.number = backing->number}, {backing->items[1]}, {0}};
        array = coreml_double.backings == BACKINGS_REWRAPPED ? init_array(make("MLMultiArray"), same).object : backing;
        coreml_double.output_memory = backing->data;
    }
    for (size_t i = 0; i < element_count(array); i++)
        REQUIRE(element_store(dtype_of(array->number), array->data, place_of(array, i),
                              number_from_real(work->sums[i % STATE_SIZE] + work->offset + (double)strlen(name))));
    return array;
}

static word predict_from(object *model, object *inputs, object *state, object *options, object **problem) {
    if (access(path_of(model->items[2]), F_OK) != 0)
        return report(problem, "the compiled model is gone");
    REQUIRE(__atomic_add_fetch(&model->number, 1, __ATOMIC_SEQ_CST) == 1);
    prediction work = {0};
    find_function(model, &work);
    REQUIRE(!state == !count_fields(work.signature, work.has_functions ? 6 : 13));
    if (state)
        memcpy(work.sums, checked(state, "MLState")->data, sizeof work.sums);
    sum_inputs(&work, checked(inputs, "MLDictionaryFeatureProvider")->items[0]);
    if (state)
        memcpy(state->data, work.sums, sizeof work.sums);
    const object *backings = checked(options, "MLPredictionOptions")->count ? options->items[0] : NULL;
    object *results = make("NSMutableDictionary");
    WIRE_EACH(feature, work.signature, work.has_functions ? 3 : 10) {
        add(add(results, string_of(wire_child(feature, 1))),
            add(make("MLFeatureValue"), compute(&work, feature, backings)));
    }
    __atomic_sub_fetch(&model->number, 1, __ATOMIC_SEQ_CST);
    if (backings && coreml_double.backings == BACKINGS_REFUSED)
        return report(problem, "the backing does not suit");
    return (word){add(make("MLFeatureProvider"), results)};
}

METHOD(predict) {
    return predict_from(self, arguments[0].object, NULL, arguments[1].object, arguments[2].problem);
}

METHOD(predict_with_state) {
    return predict_from(self, arguments[0].object, arguments[1].object, arguments[2].object, arguments[3].problem);
}

METHOD(list_devices) {
    object *devices = add(add(make("NSMutableArray"), make("MLGPUComputeDevice")), make("MLCPUComputeDevice"));
    return (word){coreml_double.lacks_neural_engine ? devices : add(devices, make("MLNeuralEngineComputeDevice"))};
}

/* Its items are its type, outputs, blocks, usage and cost. A cast stays on the CPU, and a constant runs nowhere. */
static object *plan_operation(wire_message operation, long units) {
    static const char *const devices[] = {"MLCPUComputeDevice", "MLGPUComputeDevice", "MLNeuralEngineComputeDevice",
                                          "MLNeuralEngineComputeDevice"};
    object *type = string_of(wire_child(operation, 1));
    object *outputs = make("NSMutableArray");
    WIRE_EACH(output, operation, 3) {
        add(outputs, add(make("NamedValue"), string_of(wire_child(output, 1))));
    }
    object *planned = add(add(add(make("Operation"), type), outputs), make("NSMutableArray"));
    if (strcmp(type->text, "const") == 0)
        return planned;
    object *cost = make("MLComputePlanCost");
    cost->weight = 1.0 / (double)strlen(type->text);
    return add(add(planned, add(make("Usage"), make(devices[strcmp(type->text, "cast") == 0 ? 0 : units]))), cost);
}

static object *plan_structure(wire_message spec, long units) {
    object *functions = make("NSMutableDictionary");
    WIRE_EACH(entry, wire_child(spec, 502), 2) {
        object *name = string_of(wire_child(entry, 1));
        object *operations = make("NSMutableArray");
        WIRE_EACH(operation, block_of(spec, name->text), 3) {
            add(operations, plan_operation(operation, units));
        }
        add(add(functions, name), add(make("Function"), add(make("Block"), operations)));
    }
    object *layers = make("NSMutableArray");
    WIRE_EACH(layer, wire_child(spec, 500), 1) {
        object *planned = add(add(make("Layer"), string_of(wire_child(layer, 1))), make_string("layer"));
        add(layers, add(planned, add(make("Usage"), make("MLCPUComputeDevice"))));
    }
    object *structure = add(make("Structure"), functions->count ? add(make("Program"), functions) : NULL);
    return add(structure, layers->count ? add(make("Network"), layers) : NULL);
}

/* The order's items are the plan and the error. As on a Mac, they are good only during the handler. */
static void *call_handler(void *user) {
    object *order = user;
    block *handler = order->data;
    usleep(1000 * (1 + coreml_double.plan_delay_ms));
    ((void (*)(const block *, object *, object *))handler->invoke)(handler, order->items[0], order->items[1]);
    objc_release(order);
    return NULL;
}

static pthread_t handler_thread;
static bool handler_started;

void coreml_settle(void) {
    if (handler_started)
        pthread_join(handler_thread, NULL);
    handler_started = false;
}

METHOD(load_plan) {
    coreml_double.plans++;
    object *order = make_owned("Order");
    order->data = copy_block(arguments[2].pointer);
    order->owns_data = true;
    void *pool = objc_autoreleasePoolPush();
    object *spec = read_data(path_of(arguments[0].object), "model.mil");
    object *problem = NULL;
    if (!spec || call_fails("loadContentsOfURL:configuration:completionHandler:"))
        add(order, report(&problem, "injected failure").object);
    else
        add(order, add(make("MLComputePlan"),
                       plan_structure(spec_of(spec), checked(arguments[1].object, "MLModelConfiguration")->number)));
    add(order, problem);
    objc_autoreleasePoolPop(pool);
    coreml_settle();
    handler_started = pthread_create(&handler_thread, NULL, call_handler, order) == 0;
    REQUIRE(handler_started);
    return (word){0};
}

static word item_of(object *item, const char *kind, size_t index) {
    return (word){index < checked(item, kind)->count ? item->items[index] : NULL};
}

METHOD(operation_usage) {
    return item_of(arguments[0].object, "Operation", 3);
}

METHOD(operation_cost) {
    return item_of(arguments[0].object, "Operation", 4);
}

METHOD(layer_usage) {
    return item_of(arguments[0].object, "Layer", 2);
}

const method model_methods[] = {
    {"+MLModel", "compileModelAtURL:error:", compile, 0, MAY_FAIL, 2},
    {"+MLModel", "modelWithContentsOfURL:configuration:error:", load, 0, MAY_FAIL, 3},
    {"+MLModel", "availableComputeDevices", .call = list_devices, .traits = NEEDS_NEW_SYSTEM},
    {"MLModelConfiguration", "setComputeUnits:", .call = set_units},
    {"MLModelConfiguration", "setFunctionName:", .call = keep, .traits = NEEDS_NEW_SYSTEM},
    {"MLModel", "newState", .call = new_state, .traits = MAY_FAIL | NEEDS_NEW_SYSTEM},
    {"MLModel", "predictionFromFeatures:options:error:", predict, 0, MAY_FAIL, 3},
    {"MLModel", "predictionFromFeatures:usingState:options:error:", predict_with_state, 0, MAY_FAIL | NEEDS_NEW_SYSTEM,
     4},
    {"MLMultiArray", "initWithDataPointer:shape:dataType:strides:deallocator:error:", init_array, 0, MAY_FAIL, 6},
    {"MLMultiArray", "shape", .item = 0, .traits = MAY_FAIL},
    {"MLMultiArray", "strides", .item = 1, .traits = MAY_FAIL},
    {"MLMultiArray", "getBytesWithHandler:", .call = read_bytes},
    {"+MLFeatureValue", "featureValueWithMultiArray:", .call = feature_from, .traits = MAY_FAIL},
    {"MLFeatureValue", "multiArrayValue", .item = 0, .traits = MAY_FAIL},
    {"MLDictionaryFeatureProvider", "initWithDictionary:error:", keep, 0, MAY_FAIL, 2},
    {"MLFeatureProvider", "featureValueForName:", .call = feature_for, .traits = MAY_FAIL},
    {"MLPredictionOptions", "setOutputBackings:", .call = keep},
    {"+MLComputePlan", "loadContentsOfURL:configuration:completionHandler:", .call = load_plan},
    {"MLComputePlan", "modelStructure", .item = 0, .traits = MAY_FAIL},
    {"MLComputePlan", "computeDeviceUsageForMLProgramOperation:", .call = operation_usage},
    {"MLComputePlan", "computeDeviceUsageForNeuralNetworkLayer:", .call = layer_usage},
    {"MLComputePlan", "estimatedCostOfMLProgramOperation:", .call = operation_cost, .traits = MAY_FAIL},
    {"Structure", "program", .item = 0},
    {"Structure", "neuralNetwork", .item = 1},
    {"Program", "functions", .item = 0},
    {"Function", "block", .item = 0},
    {"Block", "operations", .item = 0},
    {"Operation", "operatorName", .item = 0},
    {"Operation", "outputs", .item = 1},
    {"Operation", "blocks", .item = 2},
    {"NamedValue", "name", .item = 0},
    {"Network", "layers", .item = 0},
    {"Layer", "name", .item = 0},
    {"Layer", "type", .item = 1},
    {"Usage", "preferredComputeDevice", .item = 0},
    {0},
};
