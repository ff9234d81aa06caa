/* Greedy generation through rabbet. */
#include "decode.h"

#include "with_adapter.h"

#include <stdio.h>
#include <stdlib.h>

static rabbet_error error;
static rabbet_context *context;
static rabbet_model *model;
static rabbet_session *session;
static int64_t chosen;

static void check(rabbet_status status) {
    if (status != RABBET_OK)
        subject_fail(error.message);
}

static const char *backend(void) {
    return getenv("BENCH_BACKEND") ? getenv("BENCH_BACKEND") : "onnxruntime";
}

void decoder_start(int threads, char **extra) {
    (void)extra;
    rabbet_context_options settings = {.struct_size = sizeof settings, .threads = (uint32_t)threads};
    check(rabbet_context_create(&settings, &context, &error));
    check(rabbet_context_probe_backend(context, backend(), NULL, &error));
}

void decoder_open(const char *folder, int threads, int max_length, char **extra) {
    (void)threads;
    (void)extra;
    char path[4096];
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    rabbet_open_options options = {.struct_size = sizeof options, .backend = backend()};
    rabbet_state_options state = {.struct_size = sizeof state, .max_length = (uint64_t)max_length};
    check(open_with_adapter(context, path, options, &model, &session, &error));
    check(rabbet_session_keep_state(session, &state, &error));
}

static int32_t feed(int64_t *ids, size_t count) {
    rabbet_tensor input = {sizeof input, RABBET_INT64, ids, count * sizeof *ids, 2, (int64_t[]){1, (int64_t)count}};
    check(rabbet_session_set_input(session, "input_ids", &input, &error));
    check(rabbet_session_run(session, &error));
    const rabbet_tensor *logits = rabbet_session_output(session, "logits");
    const float *last = (const float *)logits->data + (logits->shape[1] - 1) * logits->shape[2];
    chosen = highest_logit(last, (int32_t)logits->shape[2]);
    return (int32_t)chosen;
}

int32_t decoder_prefill(const int32_t *prompt, size_t count) {
    int64_t *ids = calloc(count, sizeof *ids);
    if (!ids)
        subject_fail("out of memory");
    for (size_t i = 0; i < count; i++)
        ids[i] = prompt[i];
    check(rabbet_session_reset(session, &error));
    int32_t token = feed(ids, count);
    free(ids);
    return token;
}

int32_t decoder_step(void) {
    return feed(&chosen, 1);
}
