/* Our declarations of ONNX Runtime's C interface, against the vendor's header. */
#include "support/suite.h"

#if __has_include(<onnxruntime_c_api.h>)
#include "backends/onnxruntime/abi.h"

#include <onnxruntime_c_api.h>

#define MEMBER_TYPE(type, name) __typeof__(((type *)NULL)->name)
#define SAME_MEMBER(ours, theirs, name)                      \
    expect(offsetof(ours, name) == offsetof(theirs, name) && \
           __builtin_types_compatible_p(MEMBER_TYPE(ours, name), MEMBER_TYPE(theirs, name)))

#define CHECK_IN_TABLE(table, slot, name)                                                                          \
    expect_that(offsetof(table, name) / sizeof(ortc_function) == (slot), "%s is in another slot", #name);          \
    expect_that(__builtin_types_compatible_p(MEMBER_TYPE(table, name), MEMBER_TYPE(ortc_api, name)), "%s differs", \
                #name);
#define CHECK_FUNCTION(slot, result, name, ...) CHECK_IN_TABLE(OrtApi, slot, name)
#define CHECK_COMPILE_FUNCTION(slot, result, name, ...) CHECK_IN_TABLE(OrtCompileApi, slot, name)

TEST(test_functions_have_the_vendors_slots_and_prototypes) {
    ORTC_FUNCTIONS(CHECK_FUNCTION);
}

TEST(test_what_devices_need_has_the_vendors_slots_prototypes_and_numbers) {
#if ORT_API_VERSION >= 24
    assert_in_range(ORTC_DEVICE_API_VERSION, ORTC_API_VERSION, ORT_API_VERSION);
    ORTC_DEVICE_FUNCTIONS(CHECK_FUNCTION);
    ORTC_COMPILE_FUNCTIONS(CHECK_COMPILE_FUNCTION);
    assert_int_equal(ORTC_HARDWARE_CPU, OrtHardwareDeviceType_CPU);
    assert_int_equal(ORTC_HARDWARE_GPU, OrtHardwareDeviceType_GPU);
    assert_int_equal(ORTC_HARDWARE_NPU, OrtHardwareDeviceType_NPU);
#else
    skip_because("the header is older than 1.24");
#endif
}

TEST(test_structs_have_the_vendors_layout) {
    assert_int_equal(offsetof(ortc_base, GetApi), offsetof(OrtApiBase, GetApi));
    SAME_MEMBER(ortc_base, OrtApiBase, GetVersionString);
    SAME_MEMBER(ortc_allocator, OrtAllocator, version);
    SAME_MEMBER(ortc_allocator, OrtAllocator, Alloc);
    SAME_MEMBER(ortc_allocator, OrtAllocator, Free);
    SAME_MEMBER(ortc_allocator, OrtAllocator, Info);
    SAME_MEMBER(ortc_allocator, OrtAllocator, Reserve);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, version);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetName);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetExecutionProviderType);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetInputType);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetInputTypeCount);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetOutputType);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetOutputTypeCount);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, KernelDestroy);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetInputCharacteristic);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetOutputCharacteristic);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, GetInputMemoryType);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, CreateKernelV2);
    SAME_MEMBER(ortc_custom_op, OrtCustomOp, KernelComputeV2);
}

TEST(test_enumerations_have_the_vendors_numbers) {
    assert_in_range(ORTC_API_VERSION, 1, ORT_API_VERSION);
    assert_int_equal(ORTC_LOG_VERBOSE, ORT_LOGGING_LEVEL_VERBOSE);
    assert_int_equal(ORTC_LOG_INFO, ORT_LOGGING_LEVEL_INFO);
    assert_int_equal(ORTC_LOG_WARNING, ORT_LOGGING_LEVEL_WARNING);
    assert_int_equal(ORTC_LOG_ERROR, ORT_LOGGING_LEVEL_ERROR);
    assert_int_equal(ORTC_LOG_FATAL, ORT_LOGGING_LEVEL_FATAL);
    assert_int_equal(ORTC_FAIL, ORT_FAIL);
    assert_int_equal(ORTC_REQUIRED, INPUT_OUTPUT_REQUIRED);
    assert_int_equal(ORTC_OPTIONAL, INPUT_OUTPUT_OPTIONAL);
    assert_int_equal(ORTC_OPTIMIZE_NONE, ORT_DISABLE_ALL);
    assert_int_equal(ORTC_OPTIMIZE_BASIC, ORT_ENABLE_BASIC);
    assert_int_equal(ORTC_OPTIMIZE_EXTENDED, ORT_ENABLE_EXTENDED);
    assert_int_equal(ORTC_OPTIMIZE_LAYOUT, ORT_ENABLE_LAYOUT);
    assert_int_equal(ORTC_OPTIMIZE_ALL, ORT_ENABLE_ALL);
    assert_int_equal(ORTC_DEVICE_ALLOCATOR, OrtDeviceAllocator);
    assert_int_equal(ORTC_DEFAULT_MEMORY, OrtMemTypeDefault);
}

#define SAME_TYPE(ours, theirs) assert_int_equal(ours, ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs)
TEST(test_element_types_have_the_vendors_numbers) {
    SAME_TYPE(RABBET_FLOAT32, FLOAT);
    SAME_TYPE(RABBET_UINT8, UINT8);
    SAME_TYPE(RABBET_INT8, INT8);
    SAME_TYPE(RABBET_UINT16, UINT16);
    SAME_TYPE(RABBET_INT16, INT16);
    SAME_TYPE(RABBET_INT32, INT32);
    SAME_TYPE(RABBET_INT64, INT64);
    SAME_TYPE(RABBET_BOOL, BOOL);
    SAME_TYPE(RABBET_FLOAT16, FLOAT16);
    SAME_TYPE(RABBET_FLOAT64, DOUBLE);
    SAME_TYPE(RABBET_UINT32, UINT32);
    SAME_TYPE(RABBET_UINT64, UINT64);
    SAME_TYPE(RABBET_COMPLEX64, COMPLEX64);
    SAME_TYPE(RABBET_COMPLEX128, COMPLEX128);
    SAME_TYPE(RABBET_BFLOAT16, BFLOAT16);
    SAME_TYPE(RABBET_FLOAT8_E4M3FN, FLOAT8E4M3FN);
    SAME_TYPE(RABBET_FLOAT8_E4M3FNUZ, FLOAT8E4M3FNUZ);
    SAME_TYPE(RABBET_FLOAT8_E5M2, FLOAT8E5M2);
    SAME_TYPE(RABBET_FLOAT8_E5M2FNUZ, FLOAT8E5M2FNUZ);
    SAME_TYPE(RABBET_UINT4, UINT4);
    SAME_TYPE(RABBET_INT4, INT4);
#if ORT_API_VERSION >= 24
    SAME_TYPE(RABBET_FLOAT4_E2M1, FLOAT4E2M1);
    SAME_TYPE(ORTC_UINT2, UINT2);
    SAME_TYPE(ORTC_INT2, INT2);
#endif
}
#else
TEST(test_declarations_match_the_vendors_header) {
    skip_because("onnxruntime_c_api.h is not under RABBET_ONNXRUNTIME_PREFIX");
}
#endif
