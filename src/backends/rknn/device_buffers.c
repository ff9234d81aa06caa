/* Lending device memory to the caller, and taking the caller's dma-bufs in its place. */
#include "backends/rknn/session.h"

#include "base/error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The vendor states no rule. This is one block of lanes, the unit in which the NPU lays tensors out. */
enum {
    OFFSET_MULTIPLE = 16
};

void rockchip_drop_import(rabbet_backend_session *session, imported_buffer *buffer) {
    if (buffer->memory)
        session->model->api->destroy_mem(session->context, buffer->memory);
    if (buffer->mapped) {
        munmap(buffer->mapped, buffer->mapped_size);
        file_close(&buffer->descriptor);
    }
    *buffer = (imported_buffer){0};
}

static rabbet_status check_range(const dma_buf_range *range, size_t size, rabbet_error *error) {
    struct stat facts;
    if (fstat(range->descriptor, &facts) != 0)
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not an open descriptor", range->descriptor);
    if (range->offset % OFFSET_MULTIPLE || range->offset > INT32_MAX)
        return fail(error, RABBET_INVALID_ARGUMENT, "the offset is %zu; it must be a multiple of %d below 2 GiB",
                    range->offset, OFFSET_MULTIPLE);
    /* Before Linux 5.3, which many boards run, only seeking tells a dma-buf's size. */
    off_t available = facts.st_size ? facts.st_size : lseek(range->descriptor, 0, SEEK_END);
    if (available < 0)
        return fail(error, RABBET_INVALID_ARGUMENT, "descriptor %d has no size; is it a dma-buf?", range->descriptor);
    if ((uint64_t)range->offset + size > (uint64_t)available)
        return fail(error, RABBET_INVALID_ARGUMENT, "the dma-buf has %jd bytes, but the NPU needs %zu from offset %zu",
                    (intmax_t)available, size, range->offset);
    return RABBET_OK;
}

/* The runtime wants a mapping too, for what it does on the CPU. After a failure `buffer` still needs dropping. */
static rabbet_status wrap(rabbet_backend_session *session, size_t index, const dma_buf_range *range,
                          imported_buffer *buffer, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    size_t size = session->set->forms[index].device_size;
    if (!model->api->create_mem_from_fd)
        return fail(error, RABBET_UNSUPPORTED, "the runtime has no rknn_create_mem_from_fd");
    TRY(check_range(range, size, error));
    bool read_only = index < model->input_count && (fcntl(range->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
    void *mapped =
        mmap(NULL, range->offset + size, PROT_READ | (read_only ? 0 : PROT_WRITE), MAP_SHARED, range->descriptor, 0);
    if (mapped == MAP_FAILED)
        return fail_system(error, "cannot map the dma-buf");
    *buffer = (imported_buffer){.descriptor = fcntl(range->descriptor, F_DUPFD_CLOEXEC, 0),
                                .mapped = mapped,
                                .mapped_size = range->offset + size,
                                .offset = range->offset};
    if (buffer->descriptor < 0)
        return fail_system(error, "cannot duplicate the dma-buf's descriptor");
    buffer->memory = model->api->create_mem_from_fd(session->context, buffer->descriptor, mapped, (uint32_t)size,
                                                    (int32_t)range->offset);
    return buffer->memory ? RABBET_OK
                          : fail(error, RABBET_INVALID_ARGUMENT,
                                 "rknn_create_mem_from_fd refused the descriptor; is it a dma-buf?");
}

/* The one before is dropped only once the context no longer refers to it. */
static rabbet_status import(rabbet_backend_session *session, size_t index, const dma_buf_range *range,
                            rabbet_error *error) {
    imported_buffer fresh = {0};
    rabbet_status status = wrap(session, index, range, &fresh, error);
    if (status == RABBET_OK)
        status = rockchip_attach(session, index, fresh.memory, error);
    rockchip_drop_import(session, status == RABBET_OK ? &session->ports[index].imported : &fresh);
    if (status == RABBET_OK)
        session->ports[index].imported = fresh;
    return status;
}

static rabbet_device_buffer describe(const device_port *port, const tensor_form *form) {
    const imported_buffer *imported = port->imported.memory ? &port->imported : NULL;
    return (rabbet_device_buffer){
        .struct_size = sizeof(rabbet_device_buffer),
        .dtype = form->dtype,
        .data = imported ? (char *)imported->mapped + imported->offset : port->own->address,
        .byte_size = form->device_size,
        .descriptor = imported ? imported->descriptor : port->own->descriptor,
        .offset = imported ? imported->offset : (size_t)port->own->offset,
        .images = form->image.images,
        .channels = form->image.channels,
        .height = form->image.height,
        .width = form->image.width,
        .blocks = form->device.blocks,
        .lanes = form->device.lanes,
        .row_stride = form->device.row_stride,
    };
}

static rabbet_status lend(rabbet_backend_session *session, size_t index, const dma_buf_range *range,
                          rabbet_device_buffer *out_buffer, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    if (model->set_count > 1)
        return fail(error, RABBET_UNSUPPORTED, "the layout changes with the shape; open the model with fixed shapes");
    TRY(rockchip_select_set(session, model->sets, error));
    TRY(range ? import(session, index, range, error) : rockchip_attach_own(session, index, error));
    session->ports[index].lent = true;
    *out_buffer = describe(&session->ports[index], &session->set->forms[index]);
    return RABBET_OK;
}

static void take_back(rabbet_backend_session *session, size_t index) {
    session->ports[index].lent = false;
}

const device_buffer_extension rockchip_device_buffers = {lend, take_back};
