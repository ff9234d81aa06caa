/* What the files of the RKNN backend share. Names avoid the prefix "rknn_", which is the vendor's. */
#ifndef RABBET_BACKENDS_RKNN_ROCKCHIP_H
#define RABBET_BACKENDS_RKNN_ROCKCHIP_H
#include "backends/rknn/form.h"
#include "backends/vendor_log.h"
#include "base/arena.h"
#include "base/digest.h"
#include "formats/rknn/rknn.h"
#include "platform/fork.h"

#define ROCKCHIP_NAME "rknn"

struct rabbet_backend_runtime {
    rk_api api;
    const rabbet_backend_host *host;
    rabbet_backend_identity identity;
    char version[64];
    checksum build;
};

typedef struct core_choice {
    int mask;
    /** Each session takes the core that the model's sessions use least. */
    bool spread;
} core_choice;

/** One of the sets of shapes that were compiled in. */
typedef struct shape_set {
    /** What selects it; NULL in a model without a list. */
    rk_attributes *selector;
    /** For each port. */
    tensor_form *forms;
} shape_set;

/** Ports are numbered through: the inputs, then the outputs. */
struct rabbet_backend_model {
    const rabbet_backend_runtime *runtime;
    const rk_api *api;
    arena memory;
    mapping file;
    rknn_origin origin;
    size_t input_count;
    size_t port_count;
    host_order *orders;
    shape_set *sets;
    size_t set_count;
    core_choice cores;
    /** Otherwise the runtime keeps the caches in step, inside each run. */
    bool syncs_caches;

    /** Guards all below. */
    pthread_mutex_t lock;
    fork_watch forks;
    /** It holds the weights that sessions share, and never runs. */
    rk_context original;
    bool has_original;
    size_t core_count;
    size_t sessions_on_core[RK_MAX_CORES];
};

rabbet_status rockchip_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                      const rabbet_backend_identity **out_identity, rabbet_error *error);
void rockchip_destroy_runtime(rabbet_backend_runtime *runtime);

/** Turns what the vendor's `call` returned into a status and a sentence. `otherwise` is for codes that say little. */
rabbet_status rockchip_check(int result, const char *call, rabbet_status otherwise, rabbet_error *error);

/** Sets the model's `cores`, and marks camera frames in its `orders`. */
rabbet_status rockchip_read_options(rabbet_backend_model *model, const rabbet_backend_request *request,
                                    rabbet_error *error);

/** A duplicate of the original, where there is one. */
rabbet_status rockchip_create_context(rabbet_backend_model *model, rk_context *out_context, rabbet_error *error);

/** Tries the model's choice on the original. Only a core that was named is demanded. */
rabbet_status rockchip_probe_cores(rabbet_backend_model *model, rabbet_error *error);
rabbet_status rockchip_demand_cores(const rabbet_backend_model *model, rk_context context, int mask,
                                    rabbet_error *error);

/** For an encrypted model: gives the request and its entry the ports that the original lists, as yet without shapes. */
rabbet_status rockchip_learn_ports(rabbet_backend_model *model, rabbet_backend_request *request, rabbet_error *error);

typedef struct blame_text {
    char text[256];
} blame_text;

/** A sentence that names the model's custom operators, as the likely cause of a failure; "" if it has none. */
blame_text rockchip_blame(const rabbet_backend_model *model);

/** Fills the model's `sets` from the original. */
rabbet_status rockchip_query_sets(rabbet_backend_model *model, const rabbet_backend_request *request,
                                  rabbet_error *error);
/** Such as "[1, 3] and [1, 8]; [2, 3] and [2, 8]". */
void rockchip_list_sets(const rabbet_backend_model *model, char *text, size_t capacity);
/** Writes into the request's ports what only the runtime knows: scales, and the axes that vary. */
rabbet_status rockchip_complete_ports(rabbet_backend_model *model, const rabbet_backend_request *request,
                                      rabbet_error *error);

rabbet_status rockchip_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                               rabbet_error *error);
rabbet_status rockchip_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                  rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void rockchip_destroy_model(rabbet_backend_model *model);

static inline const rabbet_port *request_port(const rabbet_backend_request *request, size_t index) {
    return index < request->input_count ? request->inputs[index] : request->outputs[index - request->input_count];
}

#endif
