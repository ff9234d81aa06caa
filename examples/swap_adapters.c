/* Runs a text model with no adapter and then with each of several, on one session and with one compile.
 *
 *     swap_adapters MODEL.onnx ADAPTER...
 *
 * Every input of the model must be int64 [batch, tokens], as a BERT's are.
 */
#include <rabbet/rabbet.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ADAPTERS = 16,
    TOKENS = 4
};

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void bind_tokens(const rabbet_model *model, rabbet_session *session) {
    static int64_t ids[TOKENS] = {1, 2, 3, 4};
    static int64_t ones[TOKENS] = {1, 1, 1, 1};
    static int64_t zeros[TOKENS];
    for (size_t i = 0; i < rabbet_model_input_count(model); i++) {
        const char *name = rabbet_model_input(model, i)->name;
        int64_t *values = strstr(name, "mask") ? ones : strstr(name, "type") ? zeros : ids;
        rabbet_tensor tensor = {sizeof tensor, RABBET_INT64, values, sizeof ids, 2, (int64_t[]){1, TOKENS}};
        check(rabbet_session_set_input(session, name, &tensor, &error));
    }
}

static void run_with(const rabbet_model *model, rabbet_session *session, rabbet_fitted_adapter *fitted,
                     const char *label) {
    check(rabbet_session_set_adapter(session, fitted, 1, &error));
    check(rabbet_session_run(session, &error));
    const rabbet_tensor *result = rabbet_session_output(session, rabbet_model_output(model, 0)->name);
    if (result->dtype == RABBET_FLOAT32 && result->byte_size)
        printf("%+.6f  %s\n", *(const float *)result->data, label);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc - 2 > MOST_ADAPTERS) {
        fprintf(stderr, "usage: swap_adapters MODEL.onnx ADAPTER...\n");
        return 2;
    }
    size_t count = (size_t)argc - 2;
    rabbet_adapter *adapters[MOST_ADAPTERS];
    for (size_t i = 0; i < count; i++)
        check(rabbet_adapter_open(argv[2 + i], NULL, &adapters[i], &error));

    /* The model gets a slot for each module that any of the adapters changes. */
    rabbet_open_options options = {.struct_size = sizeof options, .adapters = adapters, .adapter_count = count};
    rabbet_context *context;
    rabbet_model *model;
    rabbet_session *session;
    rabbet_context_options settings = {.struct_size = sizeof settings, .log = rabbet_log_to_stderr};
    check(rabbet_context_create(&settings, &context, &error));
    check(rabbet_model_open(context, argv[1], &options, &model, &error));
    check(rabbet_session_create(model, &session, &error));
    bind_tokens(model, session);

    run_with(model, session, NULL, "no adapter");
    for (size_t i = 0; i < count; i++) {
        /* A server would fit each adapter once, and keep it for every request that wants it. */
        rabbet_fitted_adapter *fitted;
        check(rabbet_model_fit_adapter(model, adapters[i], &fitted, &error));
        run_with(model, session, fitted, argv[2 + i]);
        rabbet_fitted_adapter_release(fitted);
        rabbet_adapter_release(adapters[i]);
    }
    rabbet_session_release(session);
    rabbet_model_release(model);
    rabbet_context_release(context);
    return 0;
}
