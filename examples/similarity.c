/* Prints how alike three sentences are, with a BERT-style embedding model, and how long it takes to open twice.
 *
 *     similarity MODEL
 */
#include <rabbet/rabbet.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SENTENCES = 3,
    MOST_TOKENS = 512,
    MOST_WIDTH = 1024
};

static const char *const sentences[SENTENCES] = {
    "the cat is sleeping on the sofa",
    "a kitten is resting on the couch",
    "stock markets fell sharply today",
};

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void set_tokens(rabbet_session *session, const char *name, int64_t *values, int64_t count) {
    int64_t shape[] = {1, count};
    rabbet_tensor tensor = {sizeof tensor, RABBET_INT64, values, (size_t)count * sizeof *values, 2, shape};
    check(rabbet_session_set_input(session, name, &tensor, &error));
}

/* The sum of the tokens' vectors, scaled to length 1. */
static void embed(rabbet_session *session, const rabbet_tokenizer *tokenizer, const char *sentence, double *embedding) {
    static int64_t mask[MOST_TOKENS];
    static int64_t types[MOST_TOKENS];
    rabbet_tensor *ids;
    check(rabbet_tokenizer_encode(tokenizer, sentence, strlen(sentence), 0, &ids, &error));
    int64_t count = ids->shape[1] < MOST_TOKENS ? ids->shape[1] : MOST_TOKENS;
    for (int64_t i = 0; i < count; i++)
        mask[i] = 1;
    set_tokens(session, "input_ids", ids->data, count);
    set_tokens(session, "attention_mask", mask, count);
    set_tokens(session, "token_type_ids", types, count);
    check(rabbet_session_run(session, &error));
    rabbet_tensor_release(ids);

    const rabbet_tensor *hidden = rabbet_session_output(session, "last_hidden_state");
    if (!hidden || hidden->dtype != RABBET_FLOAT32 || hidden->rank != 3 || hidden->shape[2] > MOST_WIDTH) {
        fprintf(stderr, "the model has no last_hidden_state of the usual shape\n");
        exit(1);
    }
    double length = 0;
    for (int64_t i = 0; i < hidden->shape[2]; i++) {
        for (int64_t token = 0; token < hidden->shape[1]; token++)
            embedding[i] += ((const float *)hidden->data)[token * hidden->shape[2] + i];
        length = hypot(length, embedding[i]);
    }
    for (int64_t i = 0; i < hidden->shape[2]; i++)
        embedding[i] /= length;
}

static rabbet_model *open_model(rabbet_context *context, const char *path, const char *label) {
    rabbet_model *model;
    double start = now_ms();
    check(rabbet_model_open(context, path, NULL, &model, &error));
    const rabbet_model_info *info = rabbet_model_get_info(model);
    printf("%-11s %6.1f ms on %s (cache %s)\n", label, now_ms() - start, info->backend, info->cache);
    return model;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: similarity MODEL\n");
        return 2;
    }
    rabbet_tokenizer *tokenizer;
    rabbet_context *context;
    rabbet_session *session;
    check(rabbet_tokenizer_open(argv[1], &tokenizer, &error));
    rabbet_context_options settings = {.struct_size = sizeof settings, .log = rabbet_log_to_stderr};
    check(rabbet_context_create(&settings, &context, &error));
    rabbet_model_release(open_model(context, argv[1], "first open"));
    rabbet_model *model = open_model(context, argv[1], "second open");
    check(rabbet_session_create(model, &session, &error));

    static double embeddings[SENTENCES][MOST_WIDTH];
    for (int i = 0; i < SENTENCES; i++)
        embed(session, tokenizer, sentences[i], embeddings[i]);
    printf("\nsimilarity\n");
    for (int i = 0; i < SENTENCES; i++) {
        for (int j = i + 1; j < SENTENCES; j++) {
            double cosine = 0;
            for (int k = 0; k < MOST_WIDTH; k++)
                cosine += embeddings[i][k] * embeddings[j][k];
            printf("%6.3f  \"%s\" and \"%s\"\n", cosine, sentences[i], sentences[j]);
        }
    }
    rabbet_session_release(session);
    rabbet_model_release(model);
    rabbet_context_release(context);
    rabbet_tokenizer_release(tokenizer);
    return 0;
}
