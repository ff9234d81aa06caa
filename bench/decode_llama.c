/* Greedy generation through llama.cpp, which bench/llama.py builds. Any extra argument turns flash attention on. */
#include "decode.h"

#if __has_include(<llama.h>)
#include <llama.h>
#include <stdio.h>
#include <unistd.h>

static struct llama_context *context;
static struct llama_batch_ext *batch;
static llama_pos position;
static int32_t words;
static int32_t chosen;

static void log_errors(enum ggml_log_level level, const char *text, void *user) {
    (void)user;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

void decoder_start(int threads, char **extra) {
    (void)threads;
    (void)extra;
    llama_log_set(log_errors, NULL);
    llama_backend_init();
}

/* The first open of a folder quantises every matrix of its float16 model. */
void decoder_open(const char *folder, int threads, int max_length, char **extra) {
    char source[4096];
    char path[4096];
    snprintf(source, sizeof source, "%s/f16.gguf", folder);
    snprintf(path, sizeof path, "%s/q4_0.gguf", folder);
    llama_model_quantize_params quantising = llama_model_quantize_default_params();
    quantising.ftype = LLAMA_FTYPE_MOSTLY_Q4_0;
    quantising.pure = true;
    if (access(path, F_OK) != 0 && llama_model_quantize(source, path, &quantising) != 0)
        subject_fail("llama.cpp cannot quantise the model");
    struct llama_model *model = llama_model_load_from_file(path, llama_model_default_params());
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = (uint32_t)max_length;
    settings.n_threads = settings.n_threads_batch = threads;
    settings.flash_attn_type = extra[0] ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    context = model ? llama_init_from_model(model, settings) : NULL;
    if (!context)
        subject_fail("llama.cpp cannot load the model");
    batch = llama_batch_ext_init(context);
    words = llama_vocab_n_tokens(llama_model_get_vocab(model));
}

static int32_t feed(const int32_t *tokens, size_t count) {
    llama_batch_ext_clear(batch);
    for (size_t i = 0; i < count; i++, position++) {
        int32_t index = llama_batch_ext_add_token(batch, 0, tokens[i]);
        llama_batch_ext_set_pos(batch, index, &position);
        llama_batch_ext_set_output_logits(batch, index, i + 1 == count);
    }
    if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0)
        subject_fail("llama.cpp failed to run");
    return chosen = highest_logit(llama_get_logits_ith(context, -1), words);
}

int32_t decoder_prefill(const int32_t *prompt, size_t count) {
    llama_memory_clear(llama_get_memory(context), false);
    position = 0;
    return feed(prompt, count);
}

int32_t decoder_step(void) {
    return feed(&chosen, 1);
}
#endif
