/* A model that is too large for protobuf reaches a vendor with its weights in memory beside it. */
#include "backends/registry.h"
#include "formats/format.h"
#include "formats/onnx_make.h"
#include "runtime/context.h"
#include "support/files.h"
#include "support/tensors.h"

#include <sys/stat.h>

static void compile_shed(fixture *test, const char *name, const packed_onnx *packed, const signature *ports) {
    backend *vendor;
    expect_ok(registry_find(&context_of(test)->backends, name, &vendor, &test->error));
    expect_ok(backend_start(vendor, &test->error));
    rabbet_backend_file files[2];
    for (size_t i = 0; i < 2; i++)
        files[i] =
            (rabbet_backend_file){packed->files[i].name, packed->files[i].bytes.bytes, packed->files[i].bytes.size};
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
                                      .source = packed->model.bytes,
                                      .source_size = packed->model.size,
                                      .source_files = files,
                                      .source_file_count = 2};
    expect(mkdir(name, 0700) == 0);
    expect_ok(vendor->table.compile(vendor->runtime, &request, &test->error));
    expect(folder_size(name, 8) > packed->files[0].bytes.size + packed->files[1].bytes.size);
}

TEST(test_weights_are_shed_until_the_model_fits) {
    rabbet_source source = read_file("models/dense.onnx");
    arena memory = {0};
    ProtobufCMessage *model;
    packed_onnx packed;
    description described;
    expect_ok(onnx_unpack(&onnx__model__descriptor, (mapping){source.bytes, source.byte_size}, &memory, &model,
                          &test->error));
    expect_ok(onnx_pack((Onnx__Model *)model, source.byte_size, &memory, &packed, &test->error));
    assert_int_equal(packed.file_count, 0);
    expect_ok(onnx_pack((Onnx__Model *)model, 4096, &memory, &packed, &test->error));
    expect(packed.file_count == 2 && packed.model.size <= 4096);
    expect_ok(format_describe(&onnx_format, packed.model, &memory, &described, &test->error));
    compile_shed(test, "onnxruntime", &packed, described.entries.items);
    compile_shed(test, "openvino", &packed, described.entries.items);
    expect_failure(onnx_pack((Onnx__Model *)model, 16, &memory, &packed, &test->error), RABBET_LIMIT_EXCEEDED,
                   "even without");
    arena_free(&memory);
}
