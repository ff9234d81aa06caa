/* Answers each line, a number of operators, with the times to build a chain of that many, lower it and run the pass
 * that applies ONNX Runtime's workarounds. */
#include "backends/onnxruntime/onnxruntime.h"
#include "base/clock.h"
#include "measure.h"
#include "rewrite/rewrite.h"
#include "webnn/graph.h"

#include <stdio.h>
#include <stdlib.h>

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK)
        subject_fail(error.message);
}

static void build(rabbet_graph *graph, long count) {
    const rabbet_operand *x = rabbet_graph_input(graph, "x", RABBET_FLOAT32, RABBET_SIZES(4, 4));
    for (long i = 0; i < count; i += 4) {
        const rabbet_operand *y =
            rabbet_graph_mul(graph, x, rabbet_graph_scalar(graph, RABBET_FLOAT32, rabbet_integer(i)), NULL);
        y = rabbet_graph_transpose(graph, rabbet_graph_sigmoid(graph, y, NULL), NULL);
        x = rabbet_graph_add(graph, x, y, RABBET_OPTIONS(.label = "residual"));
    }
    rabbet_graph_output(graph, "y", x);
}

int main(void) {
    char line[64];
    puts("{}");
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        rabbet_graph *graph;
        arena memory = {0};
        onnx_written lowered;
        rewritten result;
        uint64_t times[4] = {clock_ns()};
        check(rabbet_graph_create(&graph, &error));
        build(graph, strtol(line, NULL, 10));
        times[1] = clock_ns();
        check(graph_lower(graph, GRAPH_LARGEST_MODEL, "data", &memory, &lowered, &error));
        times[2] = clock_ns();
        check(rewrite_onnx(lowered.model,
                           &(rewrite_settings){.workarounds = &ort_workarounds, .runs_own_operators = true}, &memory,
                           &result, &error));
        times[3] = clock_ns();
        printf("{\"build\": %f, \"lower\": %f, \"rewrite\": %f}\n", ns_to_ms(times[1] - times[0]),
               ns_to_ms(times[2] - times[1]), ns_to_ms(times[3] - times[2]));
        arena_free(&memory);
        rabbet_graph_release(graph);
    }
    return 0;
}
