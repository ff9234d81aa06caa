/* Built graphs as models: names, the cache, jobs, large constants, and what a backend says that it supports. */
#include "support/files.h"
#include "support/suite.h"
#include "support/tensors.h"

#include "base/checked.h"
#include "webnn/graph.h"

#include <stdlib.h>
#include <string.h>

static const char *const backends[] = {"onnxruntime", "openvino"};

static rabbet_graph *fresh(fixture *test) {
    rabbet_graph *graph;
    expect_ok(rabbet_graph_create(&graph, &test->error));
    return graph;
}

static const rabbet_operand *vector_input(rabbet_graph *graph, const char *name) {
    return rabbet_graph_input(graph, name, RABBET_FLOAT32, RABBET_SIZES(3));
}

static rabbet_graph *adding(fixture *test, float step) {
    rabbet_graph *graph = fresh(test);
    const rabbet_operand *x = vector_input(graph, "x");
    rabbet_graph_output(graph, "y", rabbet_graph_add(graph, x, rabbet_graph_constant(graph, VECTOR(step)), NULL));
    return graph;
}

/* The model needs the graph no longer. */
static rabbet_status open_and_release(fixture *test, const char *backend, rabbet_graph *graph) {
    test->options.backend = backend;
    rabbet_status status =
        open_source(test, &(rabbet_source){sizeof(rabbet_source), RABBET_SOURCE_GRAPH, .graph = graph});
    rabbet_graph_release(graph);
    return status;
}

TEST(the_same_graph_is_a_hit_and_another_constant_is_not) {
    expect_ok(open_and_release(test, backends[0], adding(test, 1)));
    expect(strcmp(model_info(test)->cache, "miss") == 0 && strcmp(model_info(test)->isolation, "none") != 0);
    expect_increments();
    expect_ok(open_and_release(test, backends[0], adding(test, 1)));
    expect(strcmp(model_info(test)->cache, "hit") == 0);
    expect_increments();
    expect_ok(open_and_release(test, backends[0], adding(test, 2)));
    expect_ok(run_on(test, VECTOR(1, 2, 3)));
    expect_tensor(output(test, "y"), VECTOR(3, 4, 5));
}

TEST(what_no_output_needs_leaves_no_trace) {
    expect_ok(open_and_release(test, backends[0], adding(test, 1)));
    rabbet_graph *graph = adding(test, 1);
    rabbet_graph_mul(graph, vector_input(graph, "unused"), rabbet_graph_constant(graph, VECTOR(7)), NULL);
    expect_ok(open_and_release(test, backends[0], graph));
    expect(rabbet_model_input_count(test->model) == 1 && strcmp(model_info(test)->cache, "hit") == 0);
}

TEST(any_name_works_also_from_a_saved_file) {
    static const char *const names[] = {"x", "a, b:0", "\xf0\x9f\x98\x80\n<\"\\", "inputs/1", "/0"};
    for (size_t round = 0; round < 2 * COUNT_OF(backends); round++) {
        rabbet_graph *graph = fresh(test);
        const rabbet_operand *sum = rabbet_graph_scalar(graph, RABBET_FLOAT32, rabbet_integer(0));
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            sum = rabbet_graph_add(graph, sum, vector_input(graph, names[i]), RABBET_OPTIONS(.label = names[i]));
            rabbet_graph_output(graph, names[i], sum);
        }
        rabbet_graph_output(graph, "again", sum);
        expect_ok(rabbet_graph_save(graph, "saved.onnx", &test->error));
        expect_ok(open_and_release(test, backends[round / 2], graph));
        if (round % 2)
            expect_ok(open_path(test, "saved.onnx"));
        const rabbet_tensor *ones = VECTOR(1, 1, -1);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            expect_ok(set_input(test, names[i], ones));
        expect_ok(run(test));
        for (size_t i = 0; i < COUNT_OF(names); i++)
            expect_tensor(output(test, names[i]), VECTOR(i + 1, i + 1, -1.0F - i));
        expect_tensor(output(test, "again"), VECTOR(5, 5, -5));
    }
}

TEST(the_first_error_sticks_until_the_open) {
    rabbet_graph *graph = adding(test, 1);
    const rabbet_operand *bad = rabbet_graph_softmax(graph, vector_input(graph, "z"),
                                                     RABBET_OPTIONS(.label = "head", .axis = rabbet_integer(1)));
    expect(bad->dtype == RABBET_DTYPE_UNKNOWN && bad->rank == 0 && bad->shape[7] == 0);
    rabbet_graph_output(graph, "", rabbet_graph_result(graph, rabbet_graph_matmul(graph, bad, NULL, NULL), 9));
    expect_failure(rabbet_graph_save(graph, "saved.onnx", &test->error), RABBET_INVALID_ARGUMENT,
                   "softmax 'head': axis is 1");
    expect_failure(open_and_release(test, backends[0], graph), RABBET_INVALID_ARGUMENT, "softmax 'head': axis is 1");
    expect_failure(open_and_release(test, backends[0], fresh(test)), RABBET_INVALID_ARGUMENT, "no output");
    expect_failure(open_and_release(test, backends[0], NULL), RABBET_INVALID_ARGUMENT, "NULL");
    expect(count_paths("saved*") == 0);
}

TEST(a_constant_is_copied_or_borrowed) {
    float values[] = {1};
    rabbet_graph *graph = fresh(test);
    const rabbet_operand *copied = rabbet_graph_constant(graph, FLOATS(values, 1));
    const rabbet_operand *borrowed = rabbet_graph_borrow_constant(graph, FLOATS(values, 1));
    rabbet_graph_output(graph, "y", rabbet_graph_sub(graph, borrowed, copied, NULL));
    values[0] = 10;
    expect_ok(open_and_release(test, backends[0], graph));
    expect_ok(run(test));
    expect_tensor(output(test, "y"), VECTOR(9));
}

TEST(a_job_opens_a_graph) {
    rabbet_graph *graph = adding(test, 1);
    rabbet_source source = {sizeof source, RABBET_SOURCE_GRAPH, .graph = graph};
    expect_ok(rabbet_job_start(context_of(test), &source, NULL, &test->job, &test->error));
    expect_ok(rabbet_job_wait(test->job, &test->model, &test->error));
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_increments();
    release_model(test);
    rabbet_graph_release(graph);
}

/* Adds up one element of each of three tables, in which element `count - 1` is 1, 2 and 3. */
static rabbet_graph *look_up(fixture *test, float *tables[3], int64_t count) {
    rabbet_graph *graph = fresh(test);
    const rabbet_operand *index = rabbet_graph_input(graph, "x", RABBET_INT32, RABBET_SIZES(1));
    const rabbet_operand *sum = NULL;
    for (int i = 0; i < 3; i++) {
        expect((tables[i] = calloc((size_t)count, sizeof(float))));
        tables[i][count - 1] = (float)i + 1;
        const rabbet_operand *table =
            rabbet_graph_borrow_constant(graph, VIEW(RABBET_FLOAT32, tables[i], count * sizeof(float), count));
        const rabbet_operand *found = rabbet_graph_gather(graph, table, index, NULL);
        sum = sum ? rabbet_graph_add(graph, sum, found, NULL) : found;
    }
    /* This has a pass rewrite the model on either backend. */
    rabbet_graph_output(graph, "y", rabbet_graph_clamp(graph, rabbet_graph_gelu(graph, sum, NULL), NULL));
    return graph;
}

static void expect_looks_up(fixture *test, float sum) {
    expect_ok(run_on(test, TENSOR(RABBET_INT32, (int32_t[]){-1}, 1)));
    expect_tensor(output(test, "y"), VECTOR(sum));
    expect(model_info(test)->rewrite_count == 1);
}

TEST(constants_are_saved_beside_a_model_that_would_be_too_large) {
    float *tables[3];
    rabbet_graph *graph = look_up(test, tables, 1001);
    expect_ok(graph_save(graph, "large.onnx", 4096, &test->error));
    expect(read_file("large.onnx").byte_size < 4096 && count_paths("large.onnx*") == 2);
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        test->options.backend = backends[i];
        expect_ok(open_path(test, "large.onnx"));
        expect_looks_up(test, 6);
    }
    rabbet_graph_release(graph);
    for (size_t i = 0; i < 3; i++)
        free(tables[i]);
}

TEST(constants_of_over_2_gb_compile_and_are_in_the_key) {
    if (!is_full_run())
        skip_because("it is for ./dev test --full");
    const int64_t count = 200 << 20;
    float *tables[3];
    rabbet_graph *graph = look_up(test, tables, count);
    rabbet_source source = {sizeof source, RABBET_SOURCE_GRAPH, .graph = graph};
    for (int round = 0; round < 4; round++) {
        test->options.backend = backends[round == 3];
        tables[1][count - 1] += round == 2 ? 1.0F : 0.0F;
        expect_ok(open_source(test, &source));
        expect(strcmp(model_info(test)->cache, round == 1 ? "hit" : "miss") == 0 && count_paths("tmp/*") == 0);
        expect_looks_up(test, round < 2 ? 6 : 7);
    }
    rabbet_graph_release(graph);
    for (size_t i = 0; i < 3; i++)
        free(tables[i]);
}

static rabbet_operand_limits limits_of(fixture *test, const char *backend, const char *name, size_t index) {
    rabbet_operand_limits limits = {.struct_size = sizeof limits};
    expect_ok(rabbet_context_operand_limits(context_of(test), backend, name, index, &limits, &test->error));
    return limits;
}

TEST(limits_list_every_operand_of_all_95_operators) {
    rabbet_operand_limits limits = {.struct_size = sizeof limits};
    size_t count = 0;
    for (const char *name; (name = rabbet_operator_name(count)); count++) {
        size_t index = 0;
        for (; rabbet_context_operand_limits(context_of(test), backends[1], name, index, &limits, NULL) == RABBET_OK;
             index++)
            expect(limits.dtypes && limits.min_rank <= limits.max_rank);
        expect(index >= 2 && strcmp(limits.operand, "output") == 0);
    }
    expect(count == 95);
    limits = limits_of(test, backends[0], "conv2d", 2);
    expect(strcmp(limits.operand, "bias") == 0 && limits.min_rank == 1 && limits.max_rank == 1);
    expect(limits.dtypes == (1U << RABBET_FLOAT32 | 1U << RABBET_FLOAT16));
    expect(strcmp(limits_of(test, backends[0], NULL, 1).operand, "constant") == 0);
    expect_failure(rabbet_context_operand_limits(context_of(test), "litert", "add", 0, &limits, &test->error),
                   RABBET_UNSUPPORTED, "graphs");
}

TEST(limits_fill_no_more_of_a_struct_than_both_sides_know) {
    struct {
        rabbet_operand_limits known;
        uint64_t added;
    } limits = {.known.struct_size = offsetof(rabbet_operand_limits, preferred_layout)};
    expect_ok(rabbet_context_operand_limits(context_of(test), backends[0], "add", 0, &limits.known, &test->error));
    expect(limits.known.max_elements && !limits.known.preferred_layout);
    limits.known.struct_size = sizeof limits;
    expect_ok(rabbet_context_operand_limits(context_of(test), backends[0], "add", 0, &limits.known, &test->error));
    expect(limits.known.preferred_layout && limits.known.struct_size == sizeof limits.known);
}

TEST(a_backend_takes_the_types_that_it_lists_and_no_other) {
    static const rabbet_dtype types[] = {RABBET_INT32, RABBET_UINT32, RABBET_INT64};
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for (size_t i = 0; i < COUNT_OF(backends) * COUNT_OF(types) * 2; i++) {
        const char *backend = backends[i % 2];
        const char *name = i / 2 % 2 ? "div" : "add";
        rabbet_graph *graph = fresh(test);
        const rabbet_operand *x = rabbet_graph_input(graph, "x", types[i / 4], RABBET_SIZES(2));
        rabbet_graph_output(graph, "y", rabbet_graph_apply(graph, name, (const rabbet_operand *[]){x, x}, 2, NULL));
        bool is_listed = limits_of(test, backend, name, 0).dtypes >> types[i / 4] & 1;
        expect(open_and_release(test, backend, graph) == (is_listed ? RABBET_OK : RABBET_UNSUPPORTED));
        expect(is_listed || i % 2);
    }
}
