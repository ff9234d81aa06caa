/* ONNX Runtime's plugin providers belong to the process, and contexts come and go. */
#include "support/suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char swiftshader[] = "/usr/lib/chromium/vk_swiftshader_icd.json";

typedef struct visit {
    pthread_t thread;
    rabbet_error error;
    rabbet_status status;
    float result;
} visit;

static rabbet_status increment(rabbet_model *model, visit *user) {
    float value = 41;
    const rabbet_tensor input = {.struct_size = sizeof input,
                                 .data = &value,
                                 .byte_size = sizeof value,
                                 .dtype = RABBET_FLOAT32,
                                 .rank = 1,
                                 .shape = (const int64_t[]){1}};
    rabbet_session *session;
    rabbet_status status = rabbet_session_create(model, &session, &user->error);
    if (status == RABBET_OK)
        status = rabbet_session_set_input(session, "x", &input, &user->error);
    for (int i = 0; i < 20 && status == RABBET_OK; i++)
        status = rabbet_session_run(session, &user->error);
    if (status == RABBET_OK)
        memcpy(&user->result, rabbet_session_output(session, "y")->data, sizeof user->result);
    rabbet_session_release(session);
    return status;
}

static void *use_gpu_in_own_context(void *argument) {
    visit *user = argument;
    const rabbet_context_options without_cache = {.struct_size = sizeof without_cache, .no_cache = true};
    const rabbet_open_options on_gpu = {.struct_size = sizeof on_gpu, .backend = "onnxruntime", .device = "gpu"};
    rabbet_context *context = NULL;
    rabbet_model *model = NULL;
    user->status = rabbet_context_create(&without_cache, &context, &user->error);
    if (user->status == RABBET_OK)
        user->status = rabbet_model_open(context, TEST_MODELS "/increment.onnx", &on_gpu, &model, &user->error);
    if (user->status == RABBET_OK)
        user->status = increment(model, user);
    rabbet_model_release(model);
    rabbet_context_release(context);
    return NULL;
}

TEST(test_contexts_share_a_plugin_at_once_and_in_turn) {
    if (access(swiftshader, R_OK) != 0)
        skip_because("SwiftShader is missing; it is in Debian's chromium-common");
#ifndef __x86_64__
    skip_because("the WebGPU provider's wheel is installed only on x86-64");
#endif
    setenv("VK_ICD_FILENAMES", swiftshader, 1);
    setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1", 1);
    for (int round = 0; round < 2; round++) {
        visit users[2] = {0};
        for (size_t i = 0; i < COUNT_OF(users); i++)
            assert_int_equal(pthread_create(&users[i].thread, NULL, use_gpu_in_own_context, &users[i]), 0);
        for (size_t i = 0; i < COUNT_OF(users); i++)
            pthread_join(users[i].thread, NULL);
        for (size_t i = 0; i < COUNT_OF(users); i++) {
            expect_that(users[i].status == RABBET_OK, "%s", users[i].error.message);
            expect(users[i].result == 42);
        }
    }
}
