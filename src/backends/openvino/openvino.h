/* What the files of the OpenVINO backend share. */
#ifndef RABBET_BACKENDS_OPENVINO_OPENVINO_H
#define RABBET_BACKENDS_OPENVINO_OPENVINO_H

#include "backends/extensions.h"
#include "backends/openvino/abi.h"
#include "backends/vendor_log.h"
#include "base/arena.h"
#include "platform/file.h"
#include "platform/folder.h"

#define VINO_CPU "CPU"
/** The size to which the vendor's caches of generated kernels are cut. It holds those of several layers. */
#define VINO_KERNELS_KEPT "32"
/** The same for a model whose shapes may recur. It holds 40 shapes of a network with 25 different convolutions. */
#define VINO_KERNELS_KEPT_FOR_REUSE "1024"
#define VINO_BLOB_SUFFIX ".blob"
#define VINO_BLOB BARE_BLOB_NAME VINO_BLOB_SUFFIX

struct rabbet_backend_runtime {
    ovc_api api;
    /** Keeps the CPU plugin loaded. */
    ovc_core *core;
    log_listener listener;
    rabbet_backend_identity identity;
    char version[32];
    char build[256];
    /** For the devices that were found. */
    arena memory;
};

typedef struct vino_port {
    /** NULL for an input that the vendor dropped as unused. */
    ovc_port *handle;
    unsigned type;
    bool is_static;
    bool is_ranked;
    /** The smallest shape that the port takes. */
    size_t rank;
    int64_t *shape;
    /** With RABBET_DYNAMIC where a size varies. */
    int64_t *declared_shape;
    /** For an input: its name, and the size of the table that it indexes, or 0. */
    const char *name;
    int64_t table_size;
} vino_port;

struct rabbet_backend_model {
    const ovc_api *api;
    /** Importing takes its settings from a core, so each model has its own. */
    ovc_core *core;
    /** The vendor goes on using the weights in it. */
    mapping blob;
    ovc_compiled_model *compiled;
    arena memory;
    /** The device, if runs are profiled; otherwise NULL. */
    const char *profiled_device;
    /** It was loaded before this process was forked. */
    bool inherited;
    vino_port *inputs;
    size_t input_count;
    vino_port *outputs;
    size_t output_count;
};

/** If the vendor's `result` is a failure, returns `status` with the vendor's words. */
rabbet_status vino_check(const ovc_api *api, int result, rabbet_status status, rabbet_error *error);

/** 0 and RABBET_DTYPE_UNKNOWN stand for a type that OpenVINO or rabbet lacks. */
unsigned vino_type_of(rabbet_dtype dtype);
rabbet_dtype vino_dtype_of(unsigned type);

rabbet_status vino_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                  const rabbet_backend_identity **out_identity, rabbet_error *error);
void vino_destroy_runtime(rabbet_backend_runtime *runtime);

rabbet_status vino_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                                rabbet_error *error);
bool vino_is_on_cpu(const rabbet_backend_request *request);
/** The vendor's name for the request's device. */
const char *vino_device(const rabbet_backend_request *request);
/** Has the core load the device's plugin, and the plugin its driver. */
rabbet_status vino_wake_device(const ovc_api *api, const ovc_core *core, const char *device, rabbet_error *error);

rabbet_status vino_configure(const ovc_api *api, ovc_core *core, const rabbet_backend_request *request,
                             rabbet_error *error);

/** The vendor names the ports of a TFLite file after their tensors, and not as its signature does. */
bool vino_goes_by_position(const rabbet_backend_request *request);

typedef struct property {
    char text[64];
} property;

/** Empty if the device has no such property. */
property vino_property(const rabbet_backend_model *model, const char *key);

/** Compiles the request's source, through a copy among the artefacts if the vendor cannot read it where it is. */
rabbet_status vino_compile_source(const ovc_api *api, const ovc_core *core, const rabbet_backend_request *request,
                                  ovc_compiled_model **out_compiled, rabbet_error *error);
/** The known faults of faults.c, as far as they concern a TFLite source. */
rabbet_status vino_refuse_tflite_faults(const rabbet_backend_request *request, rabbet_error *error);
/** With no `weights_path`, the vendor looks beside the model. */
rabbet_status vino_compile_file(const ovc_api *api, const ovc_core *core, const rabbet_backend_request *request,
                                const char *path, const char *weights_path, ovc_compiled_model **out_compiled,
                                rabbet_error *error);

/** What is in a graph that was compiled for the CPU, outside its subgraphs. */
typedef struct vino_operators {
    bool has_rotary;
    bool has_recurrence;
    bool has_subgraphs;
    bool has_variables;
} vino_operators;

rabbet_status vino_survey(const ovc_api *api, const ovc_compiled_model *compiled, vino_operators *out_found,
                          rabbet_error *error);

rabbet_status vino_prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error);
rabbet_status vino_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error);
rabbet_status vino_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                              rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void vino_destroy_model(rabbet_backend_model *model);

rabbet_status vino_unpack_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                               const delegate_blob *blob, arena *memory, struct signature *ports, rabbet_error *error);
rabbet_status vino_load_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
/** Adds, to the vendor's words in `error`, what the caller can do about a blob that it will not import. */
rabbet_status vino_explain_refusal(const rabbet_backend_runtime *runtime, mapping blob, rabbet_error *error);

extern const struct workaround_table vino_workarounds;

#endif
