/* Where adapters come from, what is given in their place, and damage. */
#include "reading.h"
#include "support/host.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

static const char config[] = "\xef\xbb\xbf{\r\n\"peft_type\": \"LORA\",\r\n\"r\": 2, \"lora_alpha\": 6\r\n}\r\n";

static rabbet_source small_adapter(void) {
    return safetensors_of("{'m.lora_B.weight': [5, 2], 'm.lora_A.weight': [2, 3]}");
}

static void write_source(const char *path, rabbet_source source) {
    write_file(path, source.bytes, source.byte_size);
}

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

TEST(test_config_is_found_beside_a_link_from_any_source) {
    write_source("blob1", small_adapter());
    write_text("blob2", config);
    expect(mkdir("snapshot", 0700) == 0 && symlink("../blob1", "snapshot/adapter_model.safetensors") == 0 &&
           symlink("../blob2", "snapshot/adapter_config.json") == 0);
    int file = open("blob1", O_RDONLY);
    const rabbet_source sources[] = {{.path = "snapshot"},
                                     {.path = "snapshot/adapter_model.safetensors"},
                                     {.kind = RABBET_SOURCE_DESCRIPTOR, .descriptor = file, .path = "snapshot/any"}};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        expect_ok(open_adapter_source(test, sources[i], NULL, 100));
        expect(!opened->obstacle && change_at("m")->scale == 3);
    }
    expect(close(file) == 0 && unlink("blob2") == 0);
    expect_failure(open_adapter_source(test, sources[0], NULL, 1), RABBET_NOT_FOUND, "adapter_config.json");
}

TEST(test_tensors_are_listed_by_name_and_not_copied) {
    rabbet_source source = small_adapter();
    expect_ok(open_adapter_source(test, source, config, 0));
    assert_int_equal(rabbet_adapter_get_info(opened)->tensor_count, 2);
    const rabbet_named_tensor *first = rabbet_adapter_tensor(opened, 0);
    expect(first->tensor == rabbet_adapter_find_tensor(opened, "m.lora_A.weight"));
    expect(first->tensor->data == (const char *)source.bytes + source.byte_size - 6 * sizeof(float));
    expect(!rabbet_adapter_tensor(opened, 2) && !rabbet_adapter_find_tensor(opened, "m"));
}

TEST(test_bad_arguments_are_refused) {
    expect_failure(open_adapter(test, NULL), RABBET_INVALID_ARGUMENT, "is NULL");
    expect_failure(open_adapter(test, "absent"), RABBET_NOT_FOUND, "absent");
    expect_failure(open_adapter_source(test, small_adapter(), NULL, NAN), RABBET_INVALID_ARGUMENT, "finite");
    expect_failure(open_adapter_source(test, small_adapter(), "{\n]", 0), RABBET_CORRUPT_DATA, "JSON: line 2");
    expect_failure(open_adapter_source(test, small_adapter(), "[]", 0), RABBET_CORRUPT_DATA, "not a JSON object");
    expect(!opened);
}

TEST(test_wrong_files_are_said_to_be_what_they_are) {
    static const struct {
        const char *content;
        rabbet_status status;
        const char *phrase;
    } cases[] = {
        {"", RABBET_CORRUPT_DATA, "empty"},
        {"version https://git-lfs.github.com/spec/v1\n", RABBET_CORRUPT_DATA, "git lfs pull"},
        {"\x80\x02}q", RABBET_UNSUPPORTED, "safe_serialization"},
        {"PK\x03\x04 adapter_model/data.pkl", RABBET_UNSUPPORTED, "safe_serialization"},
        {config, RABBET_UNSUPPORTED, "give its folder"},
        {"Entry not found", RABBET_UNSUPPORTED, "is not a safetensors"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_text("file", cases[i].content);
        expect_failure(open_adapter(test, "file"), cases[i].status, cases[i].phrase);
    }
    write_source("file", safetensors_of("{'fc.weight': [2, 2]}"));
    expect_failure(open_adapter(test, "file"), RABBET_UNSUPPORTED, "whole model");
    expect_failure(open_adapter(test, shared_lora("onnx-adapter/base.onnx")), RABBET_UNSUPPORTED, "whole model (onnx)");
    expect_failure(open_adapter(test, shared_lora("litert-torch/base.tflite")), RABBET_UNSUPPORTED, "whole model");
    rabbet_source model = read_file(shared_lora("litert_dummy_lora32_f16_model.tflite"));
    expect(!adapter_matches((mapping){model.bytes, model.byte_size}));
}

TEST(test_folder_without_weights_says_what_it_holds) {
    expect_failure(open_adapter(test, "."), RABBET_NOT_FOUND, "adapter_model.safetensors");
    write_text("config.json", "{}");
    expect_failure(open_adapter(test, "."), RABBET_UNSUPPORTED, "whole model");
    write_text("adapter_config.json", config);
    expect_failure(open_adapter(test, "."), RABBET_NOT_FOUND, "only the config");
    write_text("adapter_model.bin", "");
    expect_failure(open_adapter(test, "."), RABBET_UNSUPPORTED, "adapter_model.bin is a Python pickle");
    write_source("adapter_model.safetensors", small_adapter());
    expect_ok(open_adapter(test, "."));
}

#define ENTRY(name, shape, range) "'" name "': {'dtype': 'U8', 'shape': " shape ", 'data_offsets': " range "}"

TEST(test_safetensors_header_is_verified) {
    static const char *const cases[][2] = {
        {"{" ENTRY("a", "[9]", "[0, 9]") "}", "cut short: tensor 'a'"},
        {"{" ENTRY("a", "[4]", "[8, 4]") "}", "impossible range"},
        {"{" ENTRY("a", "[4]", "[-4, 0]") "}", "impossible range"},
        {"{" ENTRY("a", "[7]", "[0, 8]") "}", "does not fit its 8 bytes"},
        {"{" ENTRY("a", "[4611686018427387906, 4]", "[0, 8]") "}", "does not fit"},
        {"{" ENTRY("a", "[-2, -4]", "[0, 8]") "}", "negative"},
        {"{" ENTRY("a", "[8.0]", "[0, 8]") "}", "list of integers"},
        {"{" ENTRY("a", "[8]", "[0]") "}", "entry of tensor 'a'"},
        {"{" ENTRY("a", "[5]", "[0, 5]") "}", "3 bytes of the file belong to no tensor"},
        {"{" ENTRY("a", "[4]", "[0, 4]") "," ENTRY("b", "[4]", "[3, 7]") "}", "'a' and 'b' overlap"},
        {"{" ENTRY("a", "[4]", "[0, 4]") "," ENTRY("b", "[4]", "[0, 4]") "}", "overlap"},
        {"{" ENTRY("a", "[4]", "[0, 4]") "," ENTRY("a", "[4]", "[4, 8]") "}", "duplicate"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_failure(open_adapter_source(test, safetensors_with_header(requote(cases[i][0]), 8), NULL, 1),
                       RABBET_CORRUPT_DATA, cases[i][1]);
    rabbet_source deep = safetensors_of("{'a': [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}");
    expect_failure(open_adapter_source(test, deep, NULL, 1), RABBET_LIMIT_EXCEEDED, "rank 33");
}

TEST(test_opening_a_gigabyte_touches_only_the_header) {
    rabbet_source header = safetensors_with_header(
        requote(
            "{'m.lora_A.weight': {'dtype': 'F32', 'shape': [2, 67108864], 'data_offsets': [0, 536870912]},"
            "'m.lora_B.weight': {'dtype': 'F32', 'shape': [67108864, 2], 'data_offsets': [536870912, 1073741824]}}"),
        0);
    write_source("large", header);
    expect(truncate("large", (off_t)header.byte_size + (1 << 30)) == 0);
    size_t before = memory_bytes("VmHWM");
    expect_ok(open_adapter_source(test, (rabbet_source){.path = "large"}, config, 0));
    expect(!opened->obstacle && memory_bytes("VmHWM") < before + (16 << 20));
}

/* Each copy has its exact size, so that a sanitizer sees any read past the end. */
static rabbet_status open_damaged(fixture *test, rabbet_source whole, size_t size, size_t flips) {
    uint8_t *bytes = malloc(size);
    expect(bytes);
    memcpy(bytes, whole.bytes, size);
    for (size_t i = 0; i < flips; i++)
        bytes[random_next(test) % size] ^= (uint8_t)(1 << random_next(test) % 8);
    rabbet_status status = open_adapter_source(test, bytes_source(bytes, size), NULL, 1);
    expect(status == RABBET_OK || (test->error.status == status && !opened));
    for (size_t i = 0; opened && i < opened->info.tensor_count; i++) {
        const rabbet_tensor *tensor = opened->tensors[i].tensor;
        const uint8_t *data = tensor->data;
        size_t needed;
        expect(shape_byte_size(tensor->dtype, tensor->rank, tensor->shape, &needed) && needed == tensor->byte_size);
        expect(!needed || (data >= bytes && data + needed <= bytes + size));
    }
    free(bytes);
    return status;
}

TEST(test_damaged_files_are_refused_or_stay_in_bounds) {
    static const char *const names[] = {"peft/adapters/cnnbn_folded/adapter_model.safetensors",
                                        "litert-torch/adapter_r4.tflite", "onnx-adapter/rank4.onnx_adapter"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        rabbet_source whole = read_file(shared_lora(names[i]));
        expect(adapter_matches((mapping){whole.bytes, whole.byte_size}));
        /* A FlatBuffer may end in padding. */
        for (size_t size = 1; size < whole.byte_size - 16; size++)
            expect_that(open_damaged(test, whole, size, 0) != RABBET_OK, "%s opens with %zu bytes", names[i], size);
        for (size_t round = 0; round < 3000; round++)
            open_damaged(test, whole, whole.byte_size, 1 + round % 4);
    }
}

TEST(test_tensor_of_a_file_is_what_was_opened_or_absent) {
    rabbet_source source = small_adapter();
    ((uint8_t *)source.bytes)[source.byte_size - 1] = 7;
    write_source("file", source);
    expect_ok(open_adapter_source(test, (rabbet_source){.path = "file"}, config, 0));
    const rabbet_tensor *read_before = rabbet_adapter_find_tensor(opened, "m.lora_A.weight");
    expect(read_before && truncate("file", 0) == 0);
    assert_int_equal(((const uint8_t *)read_before->data)[read_before->byte_size - 1], 7);
    expect(rabbet_adapter_tensor(opened, 0)->tensor == read_before);
    expect(!rabbet_adapter_find_tensor(opened, "m.lora_B.weight"));
}
