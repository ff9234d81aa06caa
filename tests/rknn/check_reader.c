/* The reader describes the toolkit's files, and refuses damaged ones. */
#include "formats/format.h"
#include "rknn/rig.h"
#include "support/decoders.h"
#include "support/files.h"

#include "base/text.h"

/* Such as "x int8 [1, 3], y int8 [1, 3], 2.5.0, rk3588". */
static rabbet_status summarize(fixture *test, mapping file, char *text, size_t capacity) {
    arena memory = {0};
    description model;
    rabbet_status status = format_describe(&rknn_format, file, &memory, &model, &test->error);
    text[0] = '\0';
    for (size_t side = 0; status == RABBET_OK && side < 2; side++) {
        const port_list *list = side ? &model.entries.items->outputs : &model.entries.items->inputs;
        for (size_t i = 0; i < list->count; i++)
            text_append(text, capacity, "%s %s, ", list->ports[i]->name, port_format(list->ports[i]).text);
        text_append(text, capacity, "%s%s", model.facts[side].value, side ? "" : " -> ");
    }
    arena_free(&memory);
    return status;
}

static mapping file_at(const char *path) {
    rabbet_source source = read_file(path);
    return (mapping){source.bytes, source.byte_size};
}

TEST(test_files_of_the_toolkit_are_described) {
    static const rabbet_option cases[] = {
        {"rknn/cnn_fp16.RK3588.rknn", "image float16 [1, 3, 12, 18], 2.5.0 -> features float16 [1, 10, 6, 9], rk3588"},
        {"rknn/cnn_int8.RK3588.rknn", "image int8 [1, 3, 12, 18], 2.5.0 -> features int8 [1, 10, 6, 9], rk3588"},
        {"rknn/gdn_step_fp16.RK3588.rknn",
         "query float16 [1, 4, 16], key float16 [1, 4, 16], value float16 [1, 4, 16], decay float16 [1, 4, 16], beta "
         "float16 [1, 4], state float16 [1, 4, 16, 16], 2.5.0 -> output float16 [1, 4, 16], new_state float16 [1, 4, "
         "16, 16], rk3588"},
        {"rknn/multiple_input_demo.RK3562.rknn", "input.1 int8 [1, 1, 128, 128], input int8 [1, 3, 128, 128], "
                                                 "1.4.1-source_code -> 8 int8 [1, 8, 128, 128], rk3562"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[512];
        mapping file = file_at(shared_folder(cases[i].key));
        const model_format *format;
        expect_ok(format_recognise(file, &format, &test->error));
        expect(format == &rknn_format);
        expect_ok(summarize(test, file, text, sizeof text));
        assert_string_equal(text, cases[i].value);
    }
}

TEST(test_type_that_the_json_leaves_out_is_taken_from_the_body) {
    char text[256];
    model_spec *spec = DOUBLING(.shape = "[2]");
    spec->body = "{\"x\": {\"dtype\": \"int64\", \"layout\": \"UNDEFINED\"}}";
    expect(write_model("model.rknn", spec));
    expect_ok(summarize(test, file_at("model.rknn"), text, sizeof text));
    assert_string_equal(text, "x int64 [2], 2.3.2 -> y float16 [2], rk3588");
}

TEST(test_model_with_a_list_of_shapes_says_so) {
    arena memory = {0};
    description model;
    model_spec *spec = DOUBLING(.shape = "[2]");
    spec->body = "'dynamic_shapes': {'x': [[2], [1]], 'y': [[2], [1]]}";
    expect(write_model("model.rknn", spec));
    expect_ok(format_describe(&rknn_format, file_at("model.rknn"), &memory, &model, &test->error));
    assert_string_equal(model.facts[model.fact_count - 1].key, "shapes");
    arena_free(&memory);
}

TEST(test_every_truncation_is_refused) {
    char text[256];
    expect(write_model("model.rknn", DOUBLING(.shape = "[2]")));
    for (mapping file = file_at("model.rknn"); file.size--;)
        expect_failure(summarize(test, file, text, sizeof text), RABBET_CORRUPT_MODEL, "RKNN");
}

TEST(test_impossible_ports_are_refused) {
    char text[256];
    expect(write_model("model.rknn", DOUBLING(.shape = "[2, -1]")));
    expect_failure(summarize(test, file_at("model.rknn"), text, sizeof text), RABBET_CORRUPT_MODEL, "axis 1 of 'x'");
    expect(write_model("model.rknn", DOUBLING(.shape = "[2]", .type = "posit")));
    expect_failure(summarize(test, file_at("model.rknn"), text, sizeof text), RABBET_UNSUPPORTED, "'posit'");
}
