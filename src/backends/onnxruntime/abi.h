/* What rabbet uses of ONNX Runtime's C interface. tests/backends/abi_onnxruntime.c checks it against the header. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_ABI_H
#define RABBET_BACKENDS_ONNXRUNTIME_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    ORTC_API_VERSION = 22,
    /* The first that tells which provider took each node. */
    ORTC_DEVICE_API_VERSION = 24,
    /* The first that profiles single runs. */
    ORTC_PROFILE_API_VERSION = 25
};
enum {
    ORTC_LOG_VERBOSE,
    ORTC_LOG_INFO,
    ORTC_LOG_WARNING,
    ORTC_LOG_ERROR,
    ORTC_LOG_FATAL
};
enum {
    ORTC_OPTIMIZE_NONE = 0,
    ORTC_OPTIMIZE_BASIC = 1,
    ORTC_OPTIMIZE_EXTENDED = 2,
    ORTC_OPTIMIZE_LAYOUT = 3,
    ORTC_OPTIMIZE_ALL = 99
};
enum {
    ORTC_DEVICE_ALLOCATOR = 0,
    ORTC_DEFAULT_MEMORY = 0
};
enum {
    ORTC_FAIL = 1,
    ORTC_INVALID_ARGUMENT = 2,
    ORTC_RUNTIME_EXCEPTION = 6,
    ORTC_NOT_IMPLEMENTED = 9,
    ORTC_REQUIRED = 0,
    ORTC_OPTIONAL = 1,
    ORTC_CUSTOM_OP_VERSION = 16
};
enum {
    ORTC_HARDWARE_CPU,
    ORTC_HARDWARE_GPU,
    ORTC_HARDWARE_NPU
};
/* Element types have ONNX's numbers, except these three. */
enum {
    ORTC_UINT2 = 24,
    ORTC_INT2 = 25,
    ORTC_FLOAT8_E8M0 = 26
};

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtCompileApi OrtCompileApi;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpAssignedNode OrtEpAssignedNode;
typedef struct OrtEpAssignedSubgraph OrtEpAssignedSubgraph;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtModelCompilationOptions OrtModelCompilationOptions;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

typedef void (*ortc_function)(void);
typedef void ortc_logger(void *user, unsigned severity, const char *category, const char *id, const char *place,
                         const char *message);

/** What the exported OrtGetApiBase returns. */
typedef struct ortc_base {
    const ortc_function *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} ortc_base;

/** The start of OrtAllocator, as far as ORTC_API_VERSION has it. */
typedef struct ortc_allocator {
    uint32_t version;
    void *(*Alloc)(OrtAllocator *self, size_t size);
    void (*Free)(OrtAllocator *self, void *memory);
    const OrtMemoryInfo *(*Info)(const OrtAllocator *self);
    void *(*Reserve)(OrtAllocator *self, size_t size);
} ortc_allocator;

/** The start of OrtCustomOp, as far as ORTC_CUSTOM_OP_VERSION has it. */
typedef struct ortc_custom_op {
    uint32_t version;
    ortc_function CreateKernel;
    const char *(*GetName)(const OrtCustomOp *op);
    const char *(*GetExecutionProviderType)(const OrtCustomOp *op);
    unsigned (*GetInputType)(const OrtCustomOp *op, size_t index);
    size_t (*GetInputTypeCount)(const OrtCustomOp *op);
    unsigned (*GetOutputType)(const OrtCustomOp *op, size_t index);
    size_t (*GetOutputTypeCount)(const OrtCustomOp *op);
    ortc_function KernelCompute;
    void (*KernelDestroy)(void *kernel);
    unsigned (*GetInputCharacteristic)(const OrtCustomOp *op, size_t index);
    unsigned (*GetOutputCharacteristic)(const OrtCustomOp *op, size_t index);
    int (*GetInputMemoryType)(const OrtCustomOp *op, size_t index);
    ortc_function for_variadic_operands[4];
    OrtStatus *(*CreateKernelV2)(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info, void **kernel);
    OrtStatus *(*KernelComputeV2)(void *kernel, OrtKernelContext *context);
} ortc_custom_op;

/* The slot in the vendor's table, the result, the name and the parameters. */
/* clang-format off */
#define ORTC_FUNCTIONS(X) \
    X(0, OrtStatus *, CreateStatus, unsigned, const char *) \
    X(1, unsigned, GetErrorCode, const OrtStatus *) \
    X(2, const char *, GetErrorMessage, const OrtStatus *) \
    X(4, OrtStatus *, CreateEnvWithCustomLogger, ortc_logger *, void *, unsigned, const char *, OrtEnv **) \
    X(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *) \
    X(7, OrtStatus *, CreateSession, const OrtEnv *, const char *, const OrtSessionOptions *, OrtSession **) \
    X(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t, const OrtSessionOptions *, \
      OrtSession **) \
    X(9, OrtStatus *, Run, OrtSession *, const OrtRunOptions *, const char *const *, const OrtValue *const *, size_t, \
      const char *const *, size_t, OrtValue **) \
    X(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **) \
    X(11, OrtStatus *, SetOptimizedModelFilePath, OrtSessionOptions *, const char *) \
    X(22, OrtStatus *, SetSessionLogSeverityLevel, OrtSessionOptions *, int) \
    X(23, OrtStatus *, SetSessionGraphOptimizationLevel, OrtSessionOptions *, unsigned) \
    X(24, OrtStatus *, SetIntraOpNumThreads, OrtSessionOptions *, int) \
    X(26, OrtStatus *, CreateCustomOpDomain, const char *, OrtCustomOpDomain **) \
    X(27, OrtStatus *, CustomOpDomain_Add, OrtCustomOpDomain *, const OrtCustomOp *) \
    X(28, OrtStatus *, AddCustomOpDomain, OrtSessionOptions *, OrtCustomOpDomain *) \
    X(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *) \
    X(34, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **) \
    X(39, OrtStatus *, CreateRunOptions, OrtRunOptions **) \
    X(46, OrtStatus *, RunOptionsSetTerminate, OrtRunOptions *) \
    X(47, OrtStatus *, RunOptionsUnsetTerminate, OrtRunOptions *) \
    X(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t, const int64_t *, size_t, \
      unsigned, OrtValue **) \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **) \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, unsigned *) \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, size_t) \
    X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **) \
    X(69, OrtStatus *, CreateCpuMemoryInfo, int, int, OrtMemoryInfo **) \
    X(85, OrtStatus *, KernelInfoGetAttribute_float, const OrtKernelInfo *, const char *, float *) \
    X(86, OrtStatus *, KernelInfoGetAttribute_int64, const OrtKernelInfo *, const char *, int64_t *) \
    X(88, OrtStatus *, KernelContext_GetInputCount, const OrtKernelContext *, size_t *) \
    X(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, const OrtValue **) \
    X(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **) \
    X(92, void, ReleaseEnv, OrtEnv *) \
    X(93, void, ReleaseStatus, OrtStatus *) \
    X(95, void, ReleaseSession, OrtSession *) \
    X(96, void, ReleaseValue, OrtValue *) \
    X(97, void, ReleaseRunOptions, OrtRunOptions *) \
    X(98, void, ReleaseTypeInfo, OrtTypeInfo *) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *) \
    X(100, void, ReleaseSessionOptions, OrtSessionOptions *) \
    X(124, OrtStatus *, AddFreeDimensionOverrideByName, OrtSessionOptions *, const char *, int64_t) \
    X(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *) \
    X(176, OrtStatus *, RegisterAllocator, OrtEnv *, OrtAllocator *) \
    X(254, const char *, GetBuildInfoString, void) \
    X(266, OrtStatus *, SetUserLoggingFunction, OrtSessionOptions *, ortc_logger *, void *) \
    X(274, OrtStatus *, KernelContext_ParallelFor, const OrtKernelContext *, void (*)(void *, size_t), size_t, size_t, \
      void *) \
    X(279, OrtStatus *, AddExternalInitializersFromFilesInMemory, OrtSessionOptions *, const char *const *, \
      char *const *, const size_t *, size_t)

/* More of the same table, for ORTC_DEVICE_API_VERSION. */
#define ORTC_DEVICE_FUNCTIONS(X) \
    X(125, OrtStatus *, GetAvailableProviders, char ***, int *) \
    X(126, OrtStatus *, ReleaseAvailableProviders, char **, int) \
    X(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *, \
      const OrtCUDAProviderOptionsV2 *) \
    X(205, OrtStatus *, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2 **) \
    X(206, OrtStatus *, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2 *, const char *const *, \
      const char *const *, size_t) \
    X(208, void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2 *) \
    X(216, OrtStatus *, SessionOptionsAppendExecutionProvider, OrtSessionOptions *, const char *, const char *const *, \
      const char *const *, size_t) \
    X(294, const OrtCompileApi *, GetCompileApi, void) \
    X(298, void, GetKeyValuePairs, const OrtKeyValuePairs *, const char *const **, const char *const **, size_t *) \
    X(301, OrtStatus *, RegisterExecutionProviderLibrary, OrtEnv *, const char *, const char *) \
    X(303, OrtStatus *, GetEpDevices, const OrtEnv *, const OrtEpDevice *const **, size_t *) \
    X(304, OrtStatus *, SessionOptionsAppendExecutionProvider_V2, OrtSessionOptions *, OrtEnv *, \
      const OrtEpDevice *const *, size_t, const char *const *, const char *const *, size_t) \
    X(307, unsigned, HardwareDevice_Type, const OrtHardwareDevice *) \
    X(308, uint32_t, HardwareDevice_VendorId, const OrtHardwareDevice *) \
    X(310, uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice *) \
    X(311, const OrtKeyValuePairs *, HardwareDevice_Metadata, const OrtHardwareDevice *) \
    X(312, const char *, EpDevice_EpName, const OrtEpDevice *) \
    X(314, const OrtKeyValuePairs *, EpDevice_EpMetadata, const OrtEpDevice *) \
    X(316, const OrtHardwareDevice *, EpDevice_Device, const OrtEpDevice *) \
    X(407, OrtStatus *, Session_GetEpGraphAssignmentInfo, const OrtSession *, const OrtEpAssignedSubgraph *const **, \
      size_t *) \
    X(408, OrtStatus *, EpAssignedSubgraph_GetEpName, const OrtEpAssignedSubgraph *, const char **) \
    X(409, OrtStatus *, EpAssignedSubgraph_GetNodes, const OrtEpAssignedSubgraph *, const OrtEpAssignedNode *const **, \
      size_t *) \
    X(412, OrtStatus *, EpAssignedNode_GetOperatorType, const OrtEpAssignedNode *, const char **) \
    X(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, const OrtValue *, unsigned *, const int64_t **, \
      size_t *)

/* And for ORTC_PROFILE_API_VERSION. */
#define ORTC_PROFILE_FUNCTIONS(X) \
    X(415, OrtStatus *, RunOptionsEnableProfiling, OrtRunOptions *, const char *)

/* The table that GetCompileApi returns. */
#define ORTC_COMPILE_FUNCTIONS(X) \
    X(0, void, ReleaseModelCompilationOptions, OrtModelCompilationOptions *) \
    X(1, OrtStatus *, CreateModelCompilationOptionsFromSessionOptions, const OrtEnv *, const OrtSessionOptions *, \
      OrtModelCompilationOptions **) \
    X(2, OrtStatus *, ModelCompilationOptions_SetInputModelPath, OrtModelCompilationOptions *, const char *) \
    X(3, OrtStatus *, ModelCompilationOptions_SetInputModelFromBuffer, OrtModelCompilationOptions *, const void *, \
      size_t) \
    X(4, OrtStatus *, ModelCompilationOptions_SetOutputModelPath, OrtModelCompilationOptions *, const char *) \
    X(5, OrtStatus *, ModelCompilationOptions_SetOutputModelExternalInitializersFile, OrtModelCompilationOptions *, \
      const char *, size_t) \
    X(8, OrtStatus *, CompileModel, const OrtEnv *, const OrtModelCompilationOptions *) \
    X(11, OrtStatus *, ModelCompilationOptions_SetGraphOptimizationLevel, OrtModelCompilationOptions *, unsigned)
/* clang-format on */

#define ORTC_MEMBER(slot, result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
typedef struct ortc_api {
    ORTC_FUNCTIONS(ORTC_MEMBER)
    /* These are NULL for a library that is older than ORTC_DEVICE_API_VERSION. */
    ORTC_DEVICE_FUNCTIONS(ORTC_MEMBER)
    ORTC_COMPILE_FUNCTIONS(ORTC_MEMBER)
    /* And this for one that is older than ORTC_PROFILE_API_VERSION. */
    ORTC_PROFILE_FUNCTIONS(ORTC_MEMBER)
} ortc_api;

#endif
