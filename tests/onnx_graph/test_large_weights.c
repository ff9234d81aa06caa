/* A model that is too large for protobuf reaches a vendor with its weights in memory beside it. */
#include "backends/registry.h"
#include "formats/format.h"
#include "onnx/file.h"
#include "runtime/context.h"
#include "support/files.h"
#include "support/tensors.h"

#include <sys/stat.h>

static void compile_shed(fixture *test, const char *name, const onnx_written *written, const signature *ports) {
    backend *vendor;
    expect_ok(registry_find(&context_of(test)->backends, name, &vendor, &test->error));
    expect_ok(backend_start(vendor, &test->error));
    rabbet_backend_file files[2];
    for (size_t i = 0; i < 2; i++)
        files[i] = (rabbet_backend_file){written->pieces[i].file, written->pieces[i].bytes.bytes,
                                         written->pieces[i].bytes.size};
    rabbet_backend_request request = {.struct_size = sizeof request,
                                      .threads = 1,
                                      .format = "onnx",
                                      .device = "cpu",
                                      .precision = "f32",
                                      .inputs = ports->inputs.ports,
                                      .input_count = 1,
                                      .outputs = ports->outputs.ports,
                                      .output_count = 1,
                                      .optimize = true,
                                      .artefact_dir = name,
                                      .source = written->model.bytes,
                                      .source_size = written->model.size,
                                      .source_files = files,
                                      .source_file_count = 2};
    expect(mkdir(name, 0700) == 0);
    expect_ok(vendor->table.compile(vendor->runtime, &request, &test->error));
    expect(folder_size(name, 8) > written->pieces[0].bytes.size + written->pieces[1].bytes.size);
}

TEST(test_weights_are_shed_until_the_model_fits) {
    rabbet_source source = read_file("models/dense.onnx");
    arena memory = {0};
    onnx_model *model;
    onnx_written written;
    description described;
    expect_ok(onnx_read((mapping){source.bytes, source.byte_size}, &memory, &model, &test->error));
    expect_ok(onnx_write(model, (onnx_write_options){.limit = source.byte_size}, &memory, &written, &test->error));
    assert_int_equal(written.piece_count, 0);
    expect_ok(onnx_write(model, (onnx_write_options){.limit = 4096}, &memory, &written, &test->error));
    expect(written.piece_count == 2 && written.model.size <= 4096);
    expect_ok(format_describe(&onnx_format, written.model, &memory, &described, &test->error));
    compile_shed(test, "onnxruntime", &written, described.entries.items);
    compile_shed(test, "openvino", &written, described.entries.items);
    expect_failure(onnx_write(model, (onnx_write_options){.limit = 16}, &memory, &written, &test->error),
                   RABBET_LIMIT_EXCEEDED, "even without");
    arena_free(&memory);
}
