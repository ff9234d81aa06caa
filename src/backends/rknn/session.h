/* A session of the RKNN backend: one context, and device memory for each port. */
#ifndef RABBET_BACKENDS_RKNN_SESSION_H
#define RABBET_BACKENDS_RKNN_SESSION_H
#include "backends/extensions.h"
#include "backends/rknn/rockchip.h"

/** A caller's dma-buf. Zero is none. */
typedef struct imported_buffer {
    rk_memory *memory;
    int descriptor;
    /** From the start of the dma-buf to the end of the tensor. */
    void *mapped;
    size_t mapped_size;
    size_t offset;
} imported_buffer;

typedef struct device_port {
    /** Large enough for every set of shapes. */
    rk_memory *own;
    /** While there is one, it is bound in place of `own`. */
    imported_buffer imported;
    /** The caller uses the device memory itself, so nothing is staged. */
    bool lent;
    /** The context has the right memory for this port, in the current set's form. */
    bool attached;
    /** The caller's tensor; without data for an output that is not bound. */
    rabbet_tensor host;
    int64_t shape[RK_MAX_RANK];
    /** Where such an output is read to. */
    rabbet_tensor *result;
} device_port;

struct rabbet_backend_session {
    rabbet_backend_model *model;
    rk_context context;
    bool has_context;
    /** The model's count that this session is in, or NULL. */
    size_t *core_users;
    /** NULL while the context is in no known one. */
    const shape_set *set;
    uint64_t run_ns;
    device_port ports[];
};

rabbet_status rockchip_create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                      rabbet_error *error);
void rockchip_destroy_session(rabbet_backend_session *session);
rabbet_status rockchip_choose_core(rabbet_backend_session *session, uint64_t core, rabbet_error *error);
rabbet_status rockchip_trim(rabbet_backend_session *session, rabbet_error *error);

/** Binds memory to a port, in the form that the current set gives it. */
rabbet_status rockchip_attach(rabbet_backend_session *session, size_t index, rk_memory *memory, rabbet_error *error);
/** Binds the port's own memory, and then lets go of any dma-buf. */
rabbet_status rockchip_attach_own(rabbet_backend_session *session, size_t index, rabbet_error *error);
rabbet_status rockchip_select_set(rabbet_backend_session *session, const shape_set *set, rabbet_error *error);
void rockchip_drop_import(rabbet_backend_session *session, imported_buffer *buffer);
extern const device_buffer_extension rockchip_device_buffers;

rabbet_status rockchip_bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                  rabbet_error *error);
rabbet_status rockchip_bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                   rabbet_error *error);
rabbet_status rockchip_run(rabbet_backend_session *session, rabbet_error *error);
rabbet_status rockchip_get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                  rabbet_error *error);

#endif
