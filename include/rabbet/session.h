/* Sessions: the tensors bound to one model. One thread uses a session at a time; a model can have many. */
#ifndef RABBET_SESSION_H
#define RABBET_SESSION_H

#include "rabbet/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_session rabbet_session;

RABBET_API rabbet_status rabbet_session_create(rabbet_model *model, rabbet_session **out_session, rabbet_error *error);

RABBET_API void rabbet_session_release(rabbet_session *session);

/**
 * Turns the session to another of the model's entries, as from a decoder's prefill to its decode. Bindings and outputs
 * are dropped, unless it is the entry in use. State stays where it is: the model's own variables, and the pairs, which
 * the entry must have too. So does the adapter.
 */
RABBET_API rabbet_status rabbet_session_set_entry(rabbet_session *session, const char *name, rabbet_error *error);

/**
 * Binds an input until it is set again; NULL unbinds it, and gives a LoRA input back to the adapter. The struct and the
 * shape are copied. The data is not: each run reads what it holds then, and never writes it. The exception is an output
 * that the session owns, which is copied, since the next run would overwrite it. A tensor that is refused leaves the
 * binding as it was.
 *
 * A scalar input takes one element in any rank. On ONNX Runtime the outputs follow that rank, as they do without
 * rabbet. A float32 tensor may stand in for float16, bfloat16, or 8-bit integers whose port has scales. Each run
 * converts it, and fails if most of an image's values are far above what those integers can hold. A port with a `mean`
 * also takes uint8 pixels as [images, height, width, channels], which each run normalises.
 */
RABBET_API rabbet_status rabbet_session_set_input(rabbet_session *session, const char *name,
                                                  const rabbet_tensor *tensor, rabbet_error *error);

/**
 * Has runs write an output straight into the caller's memory; NULL hands the output back to the session. A run fails
 * if it gives another shape, with RABBET_TENSOR_MISMATCH or the vendor's RABBET_RUN_FAILED, so leave an output unbound
 * when only the run can size it. It also fails if the memory overlaps another bound tensor.
 *
 * A float32 tensor may stand in as it may for an input. With a rank of RABBET_UNKNOWN_RANK and no data, it asks for
 * float32 in memory that the session owns.
 */
RABBET_API rabbet_status rabbet_session_set_output(rabbet_session *session, const char *name,
                                                   const rabbet_tensor *tensor, rabbet_error *error);

/**
 * Has runs give only the outputs that are named, besides those that are state or bound to memory. With NULL they give
 * all again, as they do at first. An output that is left out may cost neither time nor memory, like the attention
 * weights that some exports of Whisper return.
 */
RABBET_API rabbet_status rabbet_session_select_outputs(rabbet_session *session, const char *const *names, size_t count,
                                                       rabbet_error *error);

typedef enum rabbet_direction {
    RABBET_INPUT,
    RABBET_OUTPUT,
} rabbet_direction;

/**
 * An input or output as a device holds it: the array [images, blocks, height, row_stride, lanes], with channel c in
 * lane c % lanes of block c / lanes. A tensor that is no image is one row of one channel. Scales are the port's.
 */
typedef struct rabbet_device_buffer {
    uint32_t struct_size;
    rabbet_dtype dtype;
    void *data;
    size_t byte_size;
    /** The same memory as a dma-buf, for another device to use. The session owns the descriptor. */
    int descriptor;
    size_t offset;
    size_t images, channels, height, width;
    /** An input's lanes beyond the last channel must hold the zero point, or 0 without one. */
    size_t blocks, lanes, row_stride;
} rabbet_device_buffer;

/**
 * Binds an input or output of fixed shape to the device's own memory, which the caller then fills or reads between
 * runs. Nothing is copied, and runs keep the caches in step. rabbet_session_output gives NULL for such an output. The
 * binding and the buffer last until the port is bound in another way. Only the rknn backend has device buffers.
 */
RABBET_API rabbet_status rabbet_session_use_device_buffer(rabbet_session *session, rabbet_direction direction,
                                                          const char *name, const rabbet_device_buffer **out_buffer,
                                                          rabbet_error *error);

/**
 * The same with the caller's dma-buf, which holds from `offset` what the device buffer would, in the same layout. The
 * descriptor is duplicated. One that is refused leaves the binding as it was.
 */
RABBET_API rabbet_status rabbet_session_use_dma_buf(rabbet_session *session, rabbet_direction direction,
                                                    const char *name, int descriptor, size_t offset,
                                                    rabbet_error *error);

/** Needs every input bound. After a failure there are no outputs, and the session can run again. */
RABBET_API rabbet_status rabbet_session_run(rabbet_session *session, rabbet_error *error);

/**
 * An output of the last run, valid until the next run, trim or reset, or until the output is set or taken. NULL if the
 * model has no such output, or if the session holds no result for it.
 */
RABBET_API const rabbet_tensor *rabbet_session_output(const rabbet_session *session, const char *name);

/** Gives away an output that the session owns. It outlives runs and the session; free it with rabbet_tensor_release. */
RABBET_API rabbet_status rabbet_session_take_output(rabbet_session *session, const char *name,
                                                    rabbet_tensor **out_tensor, rabbet_error *error);

/** Callable from any thread. The run in progress, if any, stops at its next operator with RABBET_CANCELLED. */
RABBET_API void rabbet_session_cancel(rabbet_session *session);

/** Frees the outputs that the session owns, and as much scratch memory as the vendor lets go of. Bindings stay. */
RABBET_API rabbet_status rabbet_session_trim(rabbet_session *session, rabbet_error *error);

#ifdef __cplusplus
}
#endif

#endif
