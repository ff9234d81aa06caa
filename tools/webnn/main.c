/* webnn-conformance: runs a folder of the WebNN suite's cases. */
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "platform/folder.h"
#include "tensor/tensor.h"
#include "webnn/case.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char usage[] = "Usage: webnn-conformance DIR [--backend NAME] [--sandbox] [--save DIR]\n\n"
                            "Runs each case of each *.json in DIR, and lists those that fail or are skipped.\n"
                            "  --backend NAME  the default is onnxruntime\n"
                            "  --sandbox       compile in the worker, which is slower\n"
                            "  --save DIR      also write each graph as an ONNX file\n";

typedef struct runner {
    rabbet_context *context;
    rabbet_open_options options;
    const char *save_dir;
    size_t passed;
    size_t failed;
    size_t skipped;
} runner;

typedef struct trial {
    arena memory;
    rabbet_graph *graph;
    rabbet_model *model;
    rabbet_session *session;
    /** What a failure at this point means. */
    const char *verdict;
} trial;

static rabbet_status open_case(const runner *suite, json_t *test, trial *work, rabbet_error *error) {
    work->verdict = "invalid";
    TRY(rabbet_graph_create(&work->graph, error));
    TRY(case_build(test, &work->memory, work->graph, error));
    if (suite->save_dir) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%zu.onnx", suite->save_dir, suite->passed + suite->failed + suite->skipped));
        TRY(rabbet_graph_save(work->graph, path.text, error));
    }
    work->verdict = "refused";
    TRY(rabbet_model_open_graph(suite->context, work->graph, &suite->options, &work->model, error));
    return rabbet_session_create(work->model, &work->session, error);
}

static rabbet_status try_case(const runner *suite, json_t *test, trial *work, rabbet_error *error) {
    const json_t *graph = json_object_get(test, "graph");
    rabbet_tensor tensor;
    TRY(open_case(suite, test, work, error));
    for (size_t i = 0; i < rabbet_model_input_count(work->model); i++) {
        const char *name = rabbet_model_input(work->model, i)->name;
        TRY(case_tensor(json_object_get(json_object_get(graph, "inputs"), name), OVERFLOW_WRAPS, &work->memory, &tensor,
                        error));
        TRY(rabbet_session_set_input(work->session, name, &tensor, error));
    }
    TRY(rabbet_session_run(work->session, error));
    work->verdict = "wrong";
    for (size_t i = 0; i < rabbet_model_output_count(work->model); i++) {
        const rabbet_port *inferred = rabbet_model_output(work->model, i);
        const rabbet_tensor *real = rabbet_session_output(work->session, inferred->name);
        if (real->dtype != inferred->dtype || !shapes_equal(real->rank, real->shape, inferred->rank, inferred->shape))
            return fail(error, RABBET_TENSOR_MISMATCH, "%s is %s, which the builder did not infer", inferred->name,
                        tensor_format(real).text);
    }
    const char *name;
    json_t *expected;
    json_object_foreach (json_object_get(graph, "expectedOutputs"), name, expected) {
        TRY(case_tensor(expected, OVERFLOW_SATURATES, &work->memory, &tensor, error));
        rabbet_status status = case_compare(rabbet_session_output(work->session, name), &tensor,
                                            json_object_get(test, "tolerance"), error);
        if (status != RABBET_OK)
            return fail_within(error, status, "%s", name);
    }
    return RABBET_OK;
}

/* One line each, with no control character from a file or a vendor. */
static void report(const char *verdict, const char *file, const char *name, const char *reason) {
    char line[4096];
    snprintf(line, sizeof line, "%s: %s: %s: %s", verdict, file, name, reason);
    for (const char *next = line; *next; next++)
        putchar(*next >= ' ' && *next <= '~' ? *next : '?');
    putchar('\n');
}

static void run_case(runner *suite, const char *file, json_t *test) {
    if (case_drifts(test, "value:mode=symmetric")) {
        report("skipped", file, json_text_at(test, "name"), "this pad mode has left the specification");
        suite->skipped++;
        return;
    }
    trial work = {0};
    rabbet_error error;
    bool passed = try_case(suite, test, &work, &error) == RABBET_OK;
    if (!passed)
        report(work.verdict, file, json_text_at(test, "name"), error.message);
    suite->passed += passed;
    suite->failed += !passed;
    rabbet_session_release(work.session);
    rabbet_model_release(work.model);
    rabbet_graph_release(work.graph);
    arena_free(&work.memory);
}

static rabbet_status run_file(runner *suite, const char *folder, const char *file, rabbet_error *error) {
    path_buffer path;
    json_error_t problem;
    TRY(path_format(&path, error, "%s/%s", folder, file));
    json_auto_t *json = json_load_file(path.text, JSON_DECODE_INT_AS_REAL, &problem);
    const json_t *tests = json_object_get(json, "tests");
    if (!json_is_array(tests)) {
        report("unreadable", file, "the file", json ? "it has no list of tests" : problem.text);
        suite->failed++;
    }
    for (size_t i = 0; i < json_array_size(tests); i++)
        run_case(suite, file, json_array_get(tests, i));
    return RABBET_OK;
}

static rabbet_status run_folder(runner *suite, const char *folder, arena *memory, rabbet_error *error) {
    const char **names;
    size_t count;
    /* With one thread, no pool is started for each case. */
    rabbet_context_options options = {.struct_size = sizeof options, .threads = 1, .no_cache = true};
    TRY(rabbet_context_create(&options, &suite->context, error));
    TRY(rabbet_context_probe_backend(suite->context, suite->options.backend, NULL, error));
    TRY(folder_list(folder, 1 << 20, memory, &names, &count, error));
    if (suite->save_dir)
        TRY(folder_make(suite->save_dir, FOLDER_ORDINARY, error));
    for (size_t i = 0; i < count; i++)
        if (text_ends_with(names[i], ".json") && names[i][0] != '.')
            TRY(run_file(suite, folder, names[i], error));
    return suite->passed + suite->failed + suite->skipped ? RABBET_OK
                                                          : fail(error, RABBET_NOT_FOUND, "there is no case in it");
}

int main(int argc, char **argv) {
    static const struct option flags[] = {{"backend", required_argument, NULL, 'b'},
                                          {"sandbox", no_argument, NULL, 's'},
                                          {"save", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    runner suite = {
        .options = {.struct_size = sizeof suite.options, .backend = "onnxruntime", .sandbox = RABBET_SANDBOX_OFF}};
    int flag;
    while ((flag = getopt_long(argc, argv, "h", flags, NULL)) == 'b' || flag == 's' || flag == 'o') {
        suite.options.backend = flag == 'b' ? optarg : suite.options.backend;
        suite.options.sandbox = flag == 's' ? RABBET_SANDBOX_BEST : suite.options.sandbox;
        suite.save_dir = flag == 'o' ? optarg : suite.save_dir;
    }
    if (flag != -1 || optind != argc - 1) {
        fputs(usage, flag == 'h' ? stdout : stderr);
        return flag == 'h' ? 0 : 2;
    }
    arena memory = {0};
    rabbet_error error;
    rabbet_status status = run_folder(&suite, argv[optind], &memory, &error);
    if (status != RABBET_OK) {
        report("error", argv[optind], suite.options.backend, error.message);
        suite.failed++;
    }
    printf("%zu passed, %zu failed, %zu skipped\n", suite.passed, suite.failed, suite.skipped);
    rabbet_context_release(suite.context);
    arena_free(&memory);
    return suite.failed > 0;
}
