/* LiteRT's and ONNX Runtime's adapters, and the names of their tensors. */
#include "adapter/input_names.h"
#include "formats/tflite/tflite.h"
#include "reading.h"
#include "support/arrays.h"

/* A FlatBuffer that is written front to back. Every table has eight fields of eight bytes. */
enum {
    SLOTS = 8,
    SLOT_BYTES = 8,
    /** Beyond the mebibyte that LiteRT-LM maps. */
    FAR_BYTES = 3 << 19,
    DATA_START = 2 << 20
};
static uint8_t written[DATA_START + 4096];
static size_t written_size;

static void store(size_t place, uint64_t value, size_t size) {
    memcpy(written + place, &value, size);
}

static size_t append(uint64_t value, size_t size) {
    store(written_size, value, size);
    written_size += size;
    return written_size - size;
}

static size_t slot(size_t table, size_t index) {
    return table + 4 + index * SLOT_BYTES;
}

/** Points the offset at `from` to a new table, of which only the fields in the mask `present` exist. */
static size_t add_table(size_t from, unsigned present) {
    size_t vtable = append(4 + 2 * SLOTS, 2);
    append(slot(0, SLOTS), 2);
    for (size_t i = 0; i < SLOTS; i++)
        append(present >> i & 1 ? slot(0, i) : 0, 2);
    size_t table = append(written_size - vtable, 4);
    written_size = slot(table, SLOTS);
    store(from, table - from, 4);
    return table;
}

/** Returns the place of the first element. The zeros after the last can end a string. */
static size_t add_vector(size_t from, size_t count, size_t element_size) {
    store(from, written_size - from, 4);
    size_t first = append(count, 4) + 4;
    written_size = round_up(first + count * element_size + 1, 4);
    return first;
}

static void add_string(size_t from, const char *text) {
    memcpy(written + add_vector(from, strlen(text), 1), text, strlen(text) + 1);
}

/** Float16, in a subgraph of its own, with its data at an offset. The shape ends at the first 0. */
typedef struct test_tensor {
    const char *name;
    int32_t shape[4];
    size_t offset;
    size_t size;
} test_tensor;

static void add_tensor(size_t graph_from, size_t buffer_from, size_t index, const test_tensor *given) {
    size_t graph = add_table(graph_from, 1 << TFLITE_GRAPH_TENSORS);
    size_t tensor = add_table(add_vector(slot(graph, TFLITE_GRAPH_TENSORS), 1, 4), 0xf);
    size_t rank = 0;
    while (given->shape[rank])
        rank++;
    memcpy(written + add_vector(slot(tensor, TFLITE_TENSOR_SHAPE), rank, 4), given->shape, 4 * rank);
    store(slot(tensor, TFLITE_TENSOR_TYPE), 1, 1);
    store(slot(tensor, TFLITE_TENSOR_BUFFER), index, 4);
    add_string(slot(tensor, TFLITE_TENSOR_NAME), given->name);
    size_t buffer = add_table(buffer_from, 1 << TFLITE_BUFFER_OFFSET | 1 << TFLITE_BUFFER_SIZE);
    store(slot(buffer, TFLITE_BUFFER_OFFSET), DATA_START + given->offset, 8);
    store(slot(buffer, TFLITE_BUFFER_SIZE), given->size, 8);
}

static rabbet_status open_tflite(fixture *test, size_t lora_rank, const test_tensor *tensors, size_t count) {
    memset(written, 0, sizeof written);
    memcpy(written + 4, TFLITE_MAGIC, sizeof TFLITE_MAGIC);
    written_size = FAR_BYTES;
    size_t model = add_table(0, 1 << TFLITE_MODEL_SUBGRAPHS | 1 << TFLITE_MODEL_BUFFERS | 1 << TFLITE_MODEL_METADATA);
    size_t metadata = add_vector(slot(model, TFLITE_MODEL_METADATA), lora_rank != 0, 4);
    if (lora_rank) {
        size_t entry = add_table(metadata, 0x3);
        add_string(slot(entry, 0), "lora_rank");
        store(slot(entry, 1), lora_rank, 4);
    }
    size_t graphs = add_vector(slot(model, TFLITE_MODEL_SUBGRAPHS), count, 4);
    size_t buffers = add_vector(slot(model, TFLITE_MODEL_BUFFERS), count, 4);
    for (size_t i = 0; i < count; i++)
        add_tensor(graphs + 4 * i, buffers + 4 * i, i, &tensors[i]);
    return open_adapter_source(test, bytes_source(written, sizeof written), NULL, 0);
}

static const test_tensor left = {"post_w_prime_left_7", {2, 5}, 0, 20};
static const test_tensor right = {"post_w_prime_right_7", {2, 3, 4}, 20, 48};

TEST(test_names_tell_side_module_and_layout) {
    static const struct {
        const char *name;
        input_name parsed;
    } cases[] = {
        {"query_w_prime_left_20", {LORA_A, "layers.20.self_attn.q_proj", true}},
        {"value_w_prime_right3", {LORA_B, "layers.3.self_attn.v_proj", true}},
        {"post_w_prime_left_0", {LORA_B, "layers.0.self_attn.o_proj", true}},
        {"transformer.layer_5.attn.k.w_prime_left", {LORA_A, "layers.5.self_attn.k_proj", true}},
        {"transformer.layer_5.attn.attn_vec_einsum.w_prime_right", {LORA_A, "layers.5.self_attn.o_proj", true}},
        {"lora_atten_o_a_prime_weight_1", {LORA_A, "layers.1.self_attn.o_proj", false}},
        {"lora_atten_k_b_prime_weight_1", {LORA_B, "layers.1.self_attn.k_proj", true}},
        {"lora_audio_attn_o_a_weight_2", {LORA_A, NULL, false}},
        {"lora_audio_lconv_end_b_weight_11", {LORA_B, NULL, true}},
        {"fc1.lora_A.weight", {LORA_A, "fc1", false}},
        {"model.layers.0.attn.q_proj.lora_B.MatMul.weight", {LORA_B, "model.layers.0.attn.q_proj", true}},
        {"fc1.LoRA_A.weight_Q4", {LORA_EITHER, NULL, false}},
        {"flora_area", {LORA_NEITHER, NULL, false}},
        {"lora_alpha", {LORA_NEITHER, NULL, false}},
        {"query_w_prime_left_", {LORA_NEITHER, NULL, false}},
        {"query_w_prime_left_2x", {LORA_NEITHER, NULL, false}},
        {"lora_param_tensor", {LORA_NEITHER, NULL, false}},
        {"lora_id", {LORA_NEITHER, NULL, false}},
        {"flora", {LORA_NEITHER, NULL, false}},
    };
    arena memory = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        input_name parsed;
        input_name wanted = cases[i].parsed;
        expect_ok(input_name_parse(cases[i].name, &memory, &parsed, &test->error));
        expect_that(parsed.side == wanted.side && input_name_side(cases[i].name) == wanted.side &&
                        parsed.rank_first == wanted.rank_first &&
                        (wanted.path ? text_equal(parsed.path, wanted.path) : !parsed.path),
                    "%s", cases[i].name);
    }
    arena_free(&memory);
}

TEST(test_litert_torch_adapter_is_paired) {
    expect_ok(open_adapter(test, shared_lora("litert-torch/adapter_r4.tflite")));
    expect(text_equal(opened->info.format, "litert") && opened->info.rank == 4 && opened->change_count == 8);
    expect(opened->names_inputs && !opened->obstacle && !opened->unpaired);
    const lora_change *change = change_at("layers.1.self_attn.o_proj");
    expect(change->scale == 1 && change->a.tensor->shape[0] == 16 && change->b.tensor->shape[1] == 24);
}

TEST(test_onnx_adapters_hold_what_was_saved) {
    expect_ok(open_adapter(test, shared_lora("onnx-adapter/rank2_fc2.onnx_adapter")));
    expect(text_equal(opened->info.format, "onnx-adapter") && opened->info.rank == 2 && opened->change_count == 1);
    expect_ok(open_adapter(test, shared_lora("onnx-adapter/rank4.onnx_adapter")));
    expect(opened->names_inputs && !opened->unpaired && change_at("fc1")->rank == 4 && opened->change_count == 2);
    for (size_t i = 0; i < 4; i++) {
        const rabbet_named_tensor *stored = rabbet_adapter_tensor(opened, i);
        expect_close(stored->tensor, read_array("%s.%s.npy", shared_lora("onnx-adapter/rank4"), stored->name), 0);
    }
}

TEST(test_data_by_offset_is_found_over_subgraphs_behind_a_large_header) {
    const test_tensor tensors[] = {left, right, left, {"lora_param_tensor", {4}, 100, 8}};
    expect_ok(open_tflite(test, 0, tensors, COUNT_OF(tensors)));
    expect_flaw(opened->unpaired, NULL);
    expect(opened->info.rank == 2 && opened->info.tensor_count == 3);
    const lora_change *change = change_at("layers.7.self_attn.o_proj");
    expect(change->a.tensor->data == written + DATA_START + right.offset && change->a.tensor->dtype == RABBET_FLOAT16);
}

TEST(test_tensor_without_a_fitting_shape_is_flat_and_unpaired) {
    const test_tensor tensors[] = {{left.name, {0}, 0, 20}, {right.name, {2, 3}, 20, 47}};
    expect_ok(open_tflite(test, 32, tensors, COUNT_OF(tensors)));
    expect_flaw(opened->unpaired, "uint8 [47]");
    expect(!opened->obstacle && opened->info.rank == 32 && !opened->change_count);
    assert_string_equal(tensor_format(opened->tensors[0].tensor).text, "float16 [10]");
    assert_string_equal(tensor_format(opened->tensors[1].tensor).text, "uint8 [47]");
    expect_ok(open_tflite(test, 0, (const test_tensor[]){tensors[0], right}, 2));
    expect_flaw(opened->unpaired, "needs a shape");
}

TEST(test_what_cannot_be_paired_is_named) {
    const test_tensor tensors[] = {left, right, {"lora_audio_attn_q_a_weight_0", {4, 2}, 100, 16}};
    expect_ok(open_tflite(test, 0, tensors, 1));
    expect_flaw(opened->unpaired, "'post_w_prime_left_7' has no A");
    expect_ok(open_tflite(test, 8, tensors, 2));
    expect_flaw(opened->unpaired, "lora_rank is 8");
    expect_ok(open_tflite(test, 2, tensors, 3));
    expect_flaw(opened->unpaired, "lora_audio_attn_q_a_weight_0");
    expect(!opened->obstacle && opened->change_count == 1);
}

TEST(test_tflite_ranges_and_names_are_verified) {
    test_tensor tensors[] = {left, {left.name, {2, 5}, 20, 20}};
    expect_failure(open_tflite(test, 0, tensors, 2), RABBET_CORRUPT_DATA, "two tensors are named");
    tensors[1] = (test_tensor){right.name, {2, 5}, 19, 20};
    expect_failure(open_tflite(test, 0, tensors, 2), RABBET_CORRUPT_DATA, "overlap");
    tensors[1].offset = 0;
    expect_ok(open_tflite(test, 0, tensors, 2));
    tensors[1].size = SIZE_MAX;
    expect_failure(open_tflite(test, 0, tensors, 2), RABBET_CORRUPT_DATA, "the data of tensor 'post_w_prime_right_7'");
}

static rabbet_status open_with_field(fixture *test, flat_table table, unsigned index, uint8_t value) {
    mapping file = table.buffer->file;
    memcpy(written, file.bytes, file.size);
    store(flat_field(table, index, 4), value, 4);
    return open_adapter_source(test, bytes_source(written, file.size), NULL, 0);
}

TEST(test_onnx_adapter_version_and_types_are_verified) {
    rabbet_source whole = read_file(shared_lora("onnx-adapter/rank4.onnx_adapter"));
    flatbuffer buffer;
    flat_table root = flat_root(&buffer, (mapping){whole.bytes, whole.byte_size});
    flat_table parameter = flat_table_at(flat_offsets(root, 3), 0);
    expect_failure(open_with_field(test, root, 0, 2), RABBET_UNSUPPORTED, "format version 2");
    expect_failure(open_with_field(test, parameter, 2, 99), RABBET_UNSUPPORTED, "unknown type 99");
    expect_failure(open_with_field(test, parameter, 2, RABBET_FLOAT16), RABBET_CORRUPT_DATA, "does not fit");
}
