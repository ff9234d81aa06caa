/* The state that every test starts with. */
#include "support/files.h"
#include "support/suite.h"

#include <sys/stat.h>
#include <unistd.h>

static void record_log(void *user, rabbet_log_level level, const char *message) {
    static const char *const levels[] = {"error", "warning", "info", "debug"};
    fixture *test = user;
    pthread_mutex_lock(&test->lock);
    size_t used = strlen(test->log);
    snprintf(test->log + used, sizeof test->log - used, "%s: %s\n", levels[level - RABBET_LOG_ERROR], message);
    pthread_mutex_unlock(&test->lock);
}

static void record_event(void *user, const rabbet_event *event) {
    fixture *test = user;
    pthread_mutex_lock(&test->lock);
    test->event_counts[event->stage]++;
    test->last_events[event->stage] = *event;
    snprintf(test->last_details[event->stage], sizeof test->last_details[0], "%s", event->detail);
    pthread_mutex_unlock(&test->lock);
}

static void make_folder_for(const char *variable, const char *name) {
    expect(mkdir(name, 0700) == 0 && setenv(variable, absolute_path(name).text, 1) == 0);
}

static void enter_scratch(fixture *test) {
    const char *tmp = getenv("TMPDIR");
    snprintf(test->outer_tmp, sizeof test->outer_tmp, "%s", tmp && tmp[0] == '/' ? tmp : "/tmp");
    snprintf(test->scratch, sizeof test->scratch, "%s/rabbet-test-XXXXXX", test->outer_tmp);
    expect(mkdtemp(test->scratch) && chdir(test->scratch) == 0 && symlink(TEST_MODELS, "models") == 0);
    const char *suite = getenv("RABBET_TEST_SUITE");
    expect(symlink(suite ? suite : backend_is(test, "litert") ? "models/tflite" : "models/onnx", "suite") == 0);
    make_folder_for("HOME", "home");
    make_folder_for("TMPDIR", "tmp");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("RABBET_CACHE_DIR");
    unsetenv("RABBET_CACHE_MAX_SIZE");
    unsetenv("RABBET_WORKER");
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
#ifdef __SANITIZE_ADDRESS__
    /* Otherwise OpenVINO's thread library loads a part of itself in a way that the sanitizer refuses. */
    setenv("TBB_ENABLE_SANITIZERS", "1", 1);
#endif
}

void fixture_begin(fixture *test) {
    static const char *const backend_paths[] = {TEST_DOUBLE};
    const char *backend = getenv("RABBET_TEST_BACKEND");
    *test = (fixture){
        .context_options = {.struct_size = sizeof test->context_options,
                            .threads = 2,
                            .log = record_log,
                            .event = record_event,
                            .user = test,
                            .cache_dir = "cache",
                            .backend_paths = backend_paths,
                            .backend_path_count = 1},
        .options = {.struct_size = sizeof test->options,
                    .backend = backend ? backend : "double",
                    .vendor_options = test->vendor_options},
    };
    /* Its compile is a copy, and a worker for each open is slow under an emulator. */
    if (backend_is(test, "rknn"))
        test->options.sandbox = RABBET_SANDBOX_OFF;
    pthread_mutex_init(&test->lock, NULL);
    enter_scratch(test);
}

void fixture_end(fixture *test) {
    release_context(test);
    pthread_mutex_destroy(&test->lock);
    expect(chdir("/") == 0 && setenv("TMPDIR", test->outer_tmp, 1) == 0);
    remove_tree(test->scratch);
}

rabbet_context *context_of(fixture *test) {
    if (!test->context)
        expect_ok(rabbet_context_create(&test->context_options, &test->context, &test->error));
    return test->context;
}

void release_model(fixture *test) {
    rabbet_job_release(test->job);
    rabbet_session_release(test->session);
    rabbet_model_release(test->model);
    test->job = NULL;
    test->session = NULL;
    test->model = NULL;
}

void release_context(fixture *test) {
    release_model(test);
    rabbet_context_release(test->context);
    test->context = NULL;
}

bool backend_is(const fixture *test, const char *name) {
    return strcmp(test->options.backend, name) == 0;
}

void skip_unless_onnx(const fixture *test, const char *reason) {
    if (backend_is(test, "litert"))
        skip_because(reason);
    skip_on_rknn(test, "the test's model is in ONNX");
}

void skip_on_rknn(const fixture *test, const char *reason) {
    if (backend_is(test, "rknn"))
        skip_because(reason);
}

void set_vendor_option(fixture *test, const char *key, const char *value) {
    size_t index = 0;
    while (index < test->options.vendor_option_count && strcmp(test->vendor_options[index].key, key) != 0)
        index++;
    expect(index < COUNT_OF(test->vendor_options));
    test->vendor_options[index] = (rabbet_option){key, value};
    test->options.vendor_option_count = size_max(test->options.vendor_option_count, index + 1);
}

void hide_vendors(fixture *test) {
    static const rabbet_option absent[] = {
        {"onnxruntime", "absent.so"}, {"openvino", "absent.so"}, {"litert", "absent.so"}};
    test->context_options.runtimes = absent;
    test->context_options.runtime_count = COUNT_OF(absent);
    test->options.backend = "auto";
}

static void begin_open(fixture *test) {
    release_model(test);
    test->log[0] = '\0';
    for (size_t stage = 0; stage < COUNT_OF(test->event_counts); stage++)
        test->event_counts[stage] = 0;
}

rabbet_status open_source(fixture *test, const rabbet_source *source) {
    begin_open(test);
    rabbet_status status =
        rabbet_model_open_source(context_of(test), source, &test->options, &test->model, &test->error);
    expect((status == RABBET_OK) == (test->model != NULL));
    return status == RABBET_OK ? rabbet_session_create(test->model, &test->session, &test->error) : status;
}

rabbet_status open_path(fixture *test, const char *path) {
    if (strncmp(path, "suite/", strlen("suite/")) == 0 && access(path, F_OK) != 0)
        skip_on_rknn(test, "the stand-in cannot compute this model");
    return open_source(test, &(rabbet_source){.struct_size = sizeof(rabbet_source), .path = path});
}

rabbet_status start_job(fixture *test, const char *path) {
    begin_open(test);
    rabbet_source source = {.struct_size = sizeof source, .path = path};
    return rabbet_job_start(context_of(test), &source, &test->options, &test->job, &test->error);
}

const rabbet_model_info *model_info(const fixture *test) {
    expect(test->model);
    return rabbet_model_get_info(test->model);
}

const char *cache_outcome(fixture *test, const char *path) {
    return open_path(test, path) == RABBET_OK ? model_info(test)->cache : test->error.message;
}

rabbet_status set_input(fixture *test, const char *name, const rabbet_tensor *tensor) {
    return rabbet_session_set_input(test->session, name, tensor, &test->error);
}

rabbet_status set_output(fixture *test, const char *name, const rabbet_tensor *tensor) {
    return rabbet_session_set_output(test->session, name, tensor, &test->error);
}

rabbet_status run(fixture *test) {
    return rabbet_session_run(test->session, &test->error);
}

rabbet_status run_on(fixture *test, const rabbet_tensor *x) {
    rabbet_status status = set_input(test, "x", x);
    return status == RABBET_OK ? run(test) : status;
}

const rabbet_tensor *output(const fixture *test, const char *name) {
    const rabbet_tensor *tensor = rabbet_session_output(test->session, name);
    expect_that(tensor, "the session has no result for '%s'", name);
    return tensor;
}

bool logged(fixture *test, const char *phrase) {
    pthread_mutex_lock(&test->lock);
    bool found = strstr(test->log, phrase) != NULL;
    pthread_mutex_unlock(&test->lock);
    return found;
}
