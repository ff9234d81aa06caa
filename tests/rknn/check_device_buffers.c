/* Callers use the NPU's memory directly, or bring their own. */
#include "rknn/rig.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    ELEMENTS = 3 * 4 * 5,
    OFFSET = 64,
    FILE_BYTES = 4096
};

static model_spec image_model(void) {
    return *DOUBLING(.shape = "[1,3,4,5]", .type = "int8", .scale = 0.25);
}

static const rabbet_device_buffer *use_buffer(fixture *test, rabbet_direction direction, const char *name) {
    const rabbet_device_buffer *buffer;
    expect_ok(rabbet_session_use_device_buffer(test->session, direction, name, &buffer, &test->error));
    return buffer;
}

static rabbet_status use_file(fixture *test, rabbet_direction direction, int file, size_t offset) {
    return rabbet_session_use_dma_buf(test->session, direction, direction == RABBET_INPUT ? "x" : "y", file, offset,
                                      &test->error);
}

/* By the formula of session.h. */
static size_t place_of(const rabbet_device_buffer *buffer, size_t element) {
    size_t channel = element / (buffer->height * buffer->width);
    size_t row = element / buffer->width % buffer->height;
    return ((channel / buffer->lanes * buffer->height + row) * buffer->row_stride + element % buffer->width) *
               buffer->lanes +
           channel % buffer->lanes;
}

static void fill(const rabbet_device_buffer *layout, int8_t *data, int first) {
    for (int i = 0; i < ELEMENTS; i++)
        data[place_of(layout, (size_t)i)] = (int8_t)(first + i);
}

static void expect_doubled(const rabbet_device_buffer *layout, const int8_t *data, int first) {
    for (int i = 0; i < ELEMENTS; i++)
        expect(data[place_of(layout, (size_t)i)] == 2 * (first + i));
}

static int make_file(int8_t **out_data) {
    int file = memfd_create("frame", MFD_CLOEXEC);
    expect(ftruncate(file, FILE_BYTES) == 0);
    *out_data = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    expect(*out_data != MAP_FAILED);
    return file;
}

NPU_TEST(test_caller_fills_and_reads_device_buffers_and_then_goes_back_to_tensors) {
    model_spec spec = image_model();
    expect_ok(open_spec(test, &spec));
    const rabbet_device_buffer *x = use_buffer(test, RABBET_INPUT, "x");
    const rabbet_device_buffer *y = use_buffer(test, RABBET_OUTPUT, "y");
    expect(x->dtype == RABBET_INT8 && x->row_stride > x->width && y->blocks == 2 && y->descriptor >= 0);
    for (int first = -30; first < -27; first++) {
        fill(x, x->data, first);
        expect_ok(run(test));
        expect_doubled(y, y->data, first);
        expect(!rabbet_session_output(test->session, "y"));
        expect_ok(rabbet_session_trim(test->session, &test->error));
    }
    expect_failure(run_on(test, VIEW(RABBET_INT8, x->data, ELEMENTS, 1, 3, 4, 5)), RABBET_INVALID_ARGUMENT,
                   "lies in a device buffer");
    expect_doubles(1, 3, 4, 5);
    expect(npu->binds == 2);
}

NPU_TEST(test_dma_bufs_take_turns_and_are_let_go) {
    model_spec spec = image_model();
    expect_ok(open_spec(test, &spec));
    rabbet_device_buffer x = *use_buffer(test, RABBET_INPUT, "x");
    rabbet_device_buffer y = *use_buffer(test, RABBET_OUTPUT, "y");
    for (int first = 0; first < 3; first++) {
        int8_t *data;
        int file = make_file(&data);
        fill(&x, data + OFFSET, first);
        expect_ok(use_file(test, RABBET_INPUT, file, OFFSET));
        expect_ok(use_file(test, RABBET_OUTPUT, file, FILE_BYTES / 2));
        expect_failure(use_file(test, RABBET_INPUT, file, FILE_BYTES - 16), RABBET_INVALID_ARGUMENT, "the NPU needs");
        expect_failure(use_file(test, RABBET_INPUT, file, 3), RABBET_INVALID_ARGUMENT, "multiple of 16");
        expect_failure(use_file(test, RABBET_INPUT, -1, 0), RABBET_INVALID_ARGUMENT, "not an open descriptor");
        npu->failure = -5;
        for (int call = 1; call <= 2; call++) {
            npu->calls_until_failure = call;
            expect(use_file(test, RABBET_INPUT, file, 0) != RABBET_OK && strstr(test->error.message, npu->failed_call));
        }
        close(file);
        expect_ok(run(test));
        expect_doubled(&y, data + FILE_BYTES / 2, first);
        munmap(data, FILE_BYTES);
        assert_int_equal(npu->live_memories, 4);
    }
    expect_doubles(1, 3, 4, 5);
    assert_int_equal(npu->live_memories, 2);
}

NPU_TEST(test_descriptor_without_a_size_is_no_dma_buf) {
    int ends[2];
    model_spec spec = image_model();
    expect_ok(open_spec(test, &spec));
    expect(pipe(ends) == 0);
    expect_failure(use_file(test, RABBET_INPUT, ends[0], 0), RABBET_INVALID_ARGUMENT, "has no size");
    close(ends[0]);
    close(ends[1]);
}

NPU_TEST(test_device_buffers_need_a_fixed_shape) {
    const rabbet_device_buffer *buffer;
    expect_ok(open_spec(test, DOUBLING(.shape = "[[2],[3]]")));
    expect_failure(rabbet_session_use_device_buffer(test->session, RABBET_INPUT, "x", &buffer, &test->error),
                   RABBET_UNSUPPORTED, "fixed shapes");
    expect_failure(rabbet_session_use_device_buffer(test->session, RABBET_OUTPUT, "x", &buffer, &test->error),
                   RABBET_NOT_FOUND, "no output 'x'");
    test->options.shapes = &(rabbet_fixed_shape){"x", 1, (int64_t[]){3}};
    test->options.shape_count = 1;
    expect_ok(open_path(test, "model.rknn"));
    expect(use_buffer(test, RABBET_INPUT, "x")->width == 3);
}
