/* Ports, and the checks on a caller's tensor. */
#include "support/tensors.h"
#include "tensor/dtype.h"
#include "tensor/signature.h"

static arena memory;

static void add_random_ports(fixture *test, port_list *list) {
    static const char *const symbols[] = {NULL, "batch", "s\xc3\xa9quence \"2\""};
    for (size_t count = random_next(test) % 20; count > 0; count--) {
        size_t rank = random_next(test) % (RABBET_MAX_RANK + 2);
        rabbet_dtype dtype = dtype_from_onnx((int64_t)(random_next(test) % DTYPE_END));
        port *added;
        expect_ok(port_list_add(list, &memory, arena_format(&memory, "port/%zu", count), dtype,
                                rank > RABBET_MAX_RANK ? RABBET_UNKNOWN_RANK : rank, &added, &test->error));
        for (size_t axis = 0; rank <= RABBET_MAX_RANK && axis < rank; axis++)
            expect_ok(port_set_dimension(added, &memory, axis, (int64_t)random_next(test),
                                         symbols[random_next(test) % COUNT_OF(symbols)], &test->error));
    }
}

static void expect_same_ports(const port_list *actual, const port_list *expected) {
    expect(actual->count == expected->count);
    for (size_t i = 0; i < expected->count; i++) {
        const rabbet_port *got = actual->ports[i];
        const rabbet_port *wanted = expected->ports[i];
        assert_int_equal(port_list_find(actual, wanted->name), i);
        expect(got->dtype == wanted->dtype && got->rank == wanted->rank);
        for (size_t axis = 0; got->rank != RABBET_UNKNOWN_RANK && axis < got->rank; axis++) {
            expect(got->shape[axis] == wanted->shape[axis] && !got->symbols[axis] == !wanted->symbols[axis]);
            if (got->symbols[axis])
                assert_string_equal(got->symbols[axis], wanted->symbols[axis]);
        }
    }
}

static rabbet_status parse(fixture *test, const char *text, signature *out_ports) {
    json_auto_t *json = json_loads(text, 0, NULL);
    expect(json);
    arena_free(&memory);
    return signature_from_json(json, &memory, out_ports, &test->error);
}

TEST(test_signature_survives_json) {
    for (int round = 0; round < 50; round++) {
        signature original = {0};
        signature copy;
        add_random_ports(test, &original.inputs);
        add_random_ports(test, &original.outputs);
        expect_ok(signature_finish(&original, &memory, &test->error));
        json_auto_t *json = signature_to_json(&original);
        expect_ok(signature_from_json(json, &memory, &copy, &test->error));
        expect_same_ports(&copy.inputs, &original.inputs);
        expect_same_ports(&copy.outputs, &original.outputs);
    }
}

TEST(test_repeated_output_is_kept_once_and_a_repeated_input_is_refused) {
    signature ports;
    expect_ok(parse(test,
                    "{\"inputs\":[],\"outputs\":[{\"name\":\"b\"},{\"name\":\"a\"},{\"name\":\"b\"},{\"name\":\"b\"}]}",
                    &ports));
    expect(ports.outputs.count == 2 && port_list_find(&ports.outputs, "a") == 1);
    expect_failure(parse(test, "{\"inputs\":[{\"name\":\"a\"},{\"name\":\"a\"}],\"outputs\":[]}", &ports),
                   RABBET_CORRUPT_MODEL, "two inputs");
    expect_failure(parse(test, "{}", &ports), RABBET_CORRUPT_METADATA, "missing");
}

static rabbet_status fix(fixture *test, const char *shapes, signature *out_ports) {
    expect_ok(parse(test,
                    "{\"outputs\":[],\"inputs\":[{\"name\":\"a\",\"dimensions\":[[-1,\"n\"],[3]]},"
                    "{\"name\":\"b\",\"dimensions\":[[-1,\"n\"]]},{\"name\":\"c\",\"dimensions\":[[-1,\"n\"]]}]}",
                    out_ports));
    json_auto_t *json = json_loads(shapes, 0, NULL);
    return signature_fix_shapes(out_ports, &memory, json, &test->error);
}

TEST(test_fixed_size_spreads_by_symbol_unless_inputs_disagree) {
    signature ports;
    expect_ok(fix(test, "{\"a\":[2,3]}", &ports));
    assert_int_equal(ports.inputs.ports[2]->shape[0], 2);
    expect_ok(fix(test, "{\"a\":[2,3],\"b\":[5]}", &ports));
    expect(ports.inputs.ports[1]->shape[0] == 5 && ports.inputs.ports[2]->shape[0] == RABBET_DYNAMIC);
    expect_failure(fix(test, "{\"a\":[2,4]}", &ports), RABBET_TENSOR_MISMATCH, "[n, 3]");
    expect_failure(fix(test, "{\"d\":[2]}", &ports), RABBET_NOT_FOUND, "'d'");
}

TEST(test_placeholder_is_fixed_by_name_only_when_all_of_them_have_one_size) {
    const char *pair = "{\"outputs\":[],\"inputs\":[{\"name\":\"a\",\"dimensions\":[[-1,\"?\"]]},"
                       "{\"name\":\"b\",\"dimensions\":[[-1,\"?\"]]}]}";
    json_auto_t *one = json_pack("{s:[i]}", "a", 2);
    json_auto_t *both = json_pack("{s:[i], s:[i]}", "a", 2, "b", 2);
    signature ports;
    expect_ok(parse(test, pair, &ports));
    expect_ok(signature_fix_shapes(&ports, &memory, one, &test->error));
    expect(ports.inputs.ports[0]->shape[0] == 2 && !ports.inputs.ports[0]->symbols[0]);
    expect(ports.inputs.ports[1]->shape[0] == RABBET_DYNAMIC);
    assert_string_equal(ports.inputs.ports[1]->symbols[0], "?");
    expect_ok(parse(test, pair, &ports));
    expect_ok(signature_fix_shapes(&ports, &memory, both, &test->error));
    assert_string_equal(ports.inputs.ports[0]->symbols[0], "?");
}

TEST(test_tensor_that_contradicts_itself_is_refused) {
    float values[4];
    const struct {
        const rabbet_tensor *tensor;
        const char *phrase;
    } cases[] = {
        {TENSOR((rabbet_dtype)8, values, 1), "not an element type"},
        {FLOATS(values, 5), "needs 20 bytes"},
        {FLOATS(values, -1), "negative"},
        {FLOATS(values, 0, INT64_MAX, INT64_MAX), "overflows"},
        {VIEW(RABBET_INT4, values, 1, 3), "needs 2 bytes"},
        {VIEW(RABBET_FLOAT32, NULL, 4, 1), "data is NULL"},
        {VIEW(RABBET_FLOAT32, (char *)values + 1, 4, 1), "aligned to 4"},
        {&(rabbet_tensor){sizeof(rabbet_tensor), RABBET_FLOAT32, values, 4, 1, NULL}, "shape is NULL"},
    };
    rabbet_tensor accepted;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_failure(tensor_accept(cases[i].tensor, &accepted, &test->error), RABBET_INVALID_ARGUMENT,
                       cases[i].phrase);
}
