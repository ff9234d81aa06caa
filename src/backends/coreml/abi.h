/* The part of the Objective-C runtime, Foundation and Core ML that rabbet calls. */
#ifndef RABBET_BACKENDS_COREML_ABI_H
#define RABBET_BACKENDS_COREML_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct objc_object *objc_id;
typedef struct objc_selector *objc_sel;

#define OBJC_FUNCTIONS(X)                                       \
    X(objc_id, objc_getClass, const char *)                     \
    X(objc_id, object_getClass, objc_id)                        \
    X(objc_sel, sel_registerName, const char *)                 \
    X(void *, class_getMethodImplementation, objc_id, objc_sel) \
    X(objc_id, objc_retain, objc_id)                            \
    X(void, objc_release, objc_id)                              \
    X(objc_id, objc_autorelease, objc_id)                       \
    X(void *, objc_autoreleasePoolPush, void)                   \
    X(void, objc_autoreleasePoolPop, void *)

/* Each class, and whether every supported system has it. */
#define OBJC_CLASSES(X)                  \
    X(NSMutableArray, true)              \
    X(NSMutableDictionary, true)         \
    X(NSNumber, true)                    \
    X(NSProcessInfo, true)               \
    X(NSString, true)                    \
    X(NSURL, true)                       \
    X(MLDictionaryFeatureProvider, true) \
    X(MLFeatureValue, true)              \
    X(MLModel, true)                     \
    X(MLModelConfiguration, true)        \
    X(MLMultiArray, true)                \
    X(MLPredictionOptions, true)         \
    X(MLComputePlan, false)              \
    X(MLGPUComputeDevice, false)         \
    X(MLNeuralEngineComputeDevice, false)

/* Each message: its result, our name for it, its selector, and its parameters after the receiver and the selector. */
#define OBJC_MESSAGES(X)                                                                                           \
    X(objc_id, allocate, "alloc")                                                                                  \
    X(objc_id, create, "new")                                                                                      \
    X(bool, responds, "respondsToSelector:", objc_sel)                                                             \
    X(bool, instances_respond, "instancesRespondToSelector:", objc_sel)                                            \
    X(bool, is_kind, "isKindOfClass:", objc_id)                                                                    \
    X(objc_id, string_from, "stringWithUTF8String:", const char *)                                                 \
    X(const char *, text, "UTF8String")                                                                            \
    X(objc_id, number_from, "numberWithLongLong:", long long)                                                      \
    X(long long, integer, "longLongValue")                                                                         \
    X(size_t, count, "count")                                                                                      \
    X(objc_id, item_at, "objectAtIndex:", size_t)                                                                  \
    X(void, add_item, "addObject:", objc_id)                                                                       \
    X(objc_id, item_for, "objectForKey:", objc_id)                                                                 \
    X(void, set_item, "setObject:forKey:", objc_id, objc_id)                                                       \
    X(objc_id, url_from, "fileURLWithPath:", objc_id)                                                              \
    X(objc_id, path, "path")                                                                                       \
    X(objc_id, explanation, "localizedDescription")                                                                \
    X(objc_id, process_info, "processInfo")                                                                        \
    X(objc_id, system_version, "operatingSystemVersionString")                                                     \
    X(objc_id, available_devices, "availableComputeDevices")                                                       \
    X(objc_id, compile, "compileModelAtURL:error:", objc_id, objc_id *)                                            \
    X(void, set_compute_units, "setComputeUnits:", long)                                                           \
    X(void, set_function, "setFunctionName:", objc_id)                                                             \
    X(objc_id, load, "modelWithContentsOfURL:configuration:error:", objc_id, objc_id, objc_id *)                   \
    X(objc_id, new_state, "newState")                                                                              \
    X(objc_id, init_array, "initWithDataPointer:shape:dataType:strides:deallocator:error:", void *, objc_id, long, \
      objc_id, void *, objc_id *)                                                                                  \
    X(objc_id, shape, "shape")                                                                                     \
    X(objc_id, strides, "strides")                                                                                 \
    X(long, data_type, "dataType")                                                                                 \
    X(void, read_bytes, "getBytesWithHandler:", void *)                                                            \
    X(objc_id, feature_from, "featureValueWithMultiArray:", objc_id)                                               \
    X(objc_id, array_value, "multiArrayValue")                                                                     \
    X(objc_id, init_features, "initWithDictionary:error:", objc_id, objc_id *)                                     \
    X(objc_id, feature_for, "featureValueForName:", objc_id)                                                       \
    X(void, set_backings, "setOutputBackings:", objc_id)                                                           \
    X(objc_id, predict, "predictionFromFeatures:options:error:", objc_id, objc_id, objc_id *)                      \
    X(objc_id, predict_with_state, "predictionFromFeatures:usingState:options:error:", objc_id, objc_id, objc_id,  \
      objc_id *)                                                                                                   \
    X(void, load_plan, "loadContentsOfURL:configuration:completionHandler:", objc_id, objc_id, void *)             \
    X(objc_id, structure, "modelStructure")                                                                        \
    X(objc_id, program, "program")                                                                                 \
    X(objc_id, functions, "functions")                                                                             \
    X(objc_id, block, "block")                                                                                     \
    X(objc_id, blocks, "blocks")                                                                                   \
    X(objc_id, operations, "operations")                                                                           \
    X(objc_id, operator_name, "operatorName")                                                                      \
    X(objc_id, outputs, "outputs")                                                                                 \
    X(objc_id, network, "neuralNetwork")                                                                           \
    X(objc_id, layers, "layers")                                                                                   \
    X(objc_id, name, "name")                                                                                       \
    X(objc_id, type, "type")                                                                                       \
    X(objc_id, operation_usage, "computeDeviceUsageForMLProgramOperation:", objc_id)                               \
    X(objc_id, layer_usage, "computeDeviceUsageForNeuralNetworkLayer:", objc_id)                                   \
    X(objc_id, preferred_device, "preferredComputeDevice")                                                         \
    X(objc_id, operation_cost, "estimatedCostOfMLProgramOperation:", objc_id)

#define OBJC_FUNCTION_FIELD(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
#define OBJC_CLASS_FIELD(name, required) objc_id name;
/* objc_msgSend must be called through the method's exact type, so each message has a pointer of its own to it. */
#define OBJC_MESSAGE_FIELD(result, name, text, ...)       \
    struct {                                              \
        result (*send)(objc_id, objc_sel, ##__VA_ARGS__); \
        objc_sel selector;                                \
    } name; /* NOLINT(bugprone-macro-parentheses) */

typedef struct objc_api {
    OBJC_FUNCTIONS(OBJC_FUNCTION_FIELD)
    OBJC_CLASSES(OBJC_CLASS_FIELD)
    OBJC_MESSAGES(OBJC_MESSAGE_FIELD)
    void *stack_block_class;
} objc_api;

/** A nil receiver gives zero. A nil argument, or a selector that the receiver lacks, may end the process. */
#define SEND(api, receiver, message, ...) (api)->message.send(receiver, (api)->message.selector, ##__VA_ARGS__)

/** MLComputeUnits */
enum {
    ML_CPU_ONLY,
    ML_CPU_AND_GPU,
    ML_ALL_UNITS,
    ML_CPU_AND_NEURAL_ENGINE
};

typedef struct block_descriptor {
    unsigned long reserved;
    unsigned long size;
} block_descriptor;

/** A block that captures one plain pointer, as Clang lays it out. `invoke` gets the block, or a copy, first. */
typedef struct objc_block {
    void *block_class;
    int flags;
    int reserved;
    void (*invoke)(void);
    const block_descriptor *descriptor;
    void *user;
} objc_block;

#endif
