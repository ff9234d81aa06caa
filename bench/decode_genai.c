/* Greedy generation through onnxruntime-genai's C library. The extra arguments are ONNX Runtime's library and that. */
#include "decode.h"

#include <dlfcn.h>
#include <stdio.h>

/* Every object is opaque, and a result is NULL for success. */
#define GENAI_FUNCTIONS(X)                                             \
    X(const char *, ResultGetError, const void *)                      \
    X(void *, CreateConfig, const char *, void **)                     \
    X(void *, ConfigOverlay, void *, const char *)                     \
    X(void *, CreateModelFromConfig, const void *, void **)            \
    X(void *, CreateGeneratorParams, const void *, void **)            \
    X(void *, CreateGenerator, const void *, const void *, void **)    \
    X(void, DestroyGenerator, void *)                                  \
    X(void *, Generator_AppendTokens, void *, const int32_t *, size_t) \
    X(void *, Generator_GenerateNextToken, void *)                     \
    X(void *, Generator_GetNextTokens, const void *, const int32_t **, size_t *)

#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
#define FIND(result, name, ...) api.name = (__typeof__(api.name))dlsym(library, "Oga" #name);

static struct { GENAI_FUNCTIONS(MEMBER) } api;
static void *model;
static void *parameters;
static void *generator;

static void check(const void *result) {
    if (result)
        subject_fail(api.ResultGetError(result));
}

void decoder_start(int threads, char **extra) {
    (void)threads;
    void *library =
        extra[0] && extra[1] && dlopen(extra[0], RTLD_NOW | RTLD_GLOBAL) ? dlopen(extra[1], RTLD_NOW) : NULL;
    if (!library)
        subject_fail("cannot load ONNX Runtime and onnxruntime-genai");
    GENAI_FUNCTIONS(FIND)
}

void decoder_open(const char *folder, int threads, int max_length, char **extra) {
    (void)extra;
    /* The end token is one that the model does not choose, so that generation goes on. */
    char overlay[512];
    snprintf(overlay, sizeof overlay,
             "{\"model\": {\"eos_token_id\": 16, \"decoder\": {\"session_options\": {\"intra_op_num_threads\": %d}}}, "
             "\"search\": {\"max_length\": %d, \"do_sample\": false}}",
             threads, max_length);
    void *config;
    check(api.CreateConfig(folder, &config));
    check(api.ConfigOverlay(config, overlay));
    check(api.CreateModelFromConfig(config, &model));
    check(api.CreateGeneratorParams(model, &parameters));
}

int32_t decoder_prefill(const int32_t *prompt, size_t count) {
    if (generator)
        api.DestroyGenerator(generator);
    check(api.CreateGenerator(model, parameters, &generator));
    check(api.Generator_AppendTokens(generator, prompt, count));
    return decoder_step();
}

int32_t decoder_step(void) {
    const int32_t *tokens;
    size_t count;
    check(api.Generator_GenerateNextToken(generator));
    check(api.Generator_GetNextTokens(generator, &tokens, &count));
    return tokens[0];
}
