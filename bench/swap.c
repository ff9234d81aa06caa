/* Swapping adapters on MiniLM, and holding many.
 *
 *     swap BACKEND MODEL ADAPTER
 *
 * The vendor hears of a swap only at the next run, so a swap's time is what it adds to a run of one token.
 */
#include "measure.h"

#include "base/clock.h"
#include "rabbet/rabbet.h"

#include <stdio.h>

enum {
    ADAPTERS = 100,
    SAMPLES = 401
};

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK)
        subject_fail(error.message);
}

static double run_ms(rabbet_session *session, rabbet_fitted_adapter *fitted) {
    uint64_t start = clock_ns();
    if (fitted)
        check(rabbet_session_set_adapter(session, fitted, 1, &error));
    check(rabbet_session_run(session, &error));
    return ns_to_ms(clock_ns() - start);
}

static double swap_ms(rabbet_model *model, rabbet_fitted_adapter **fitted) {
    rabbet_session *session;
    rabbet_tensor token = {sizeof token, RABBET_INT64, &(int64_t){1}, sizeof(int64_t), 2, (int64_t[]){1, 1}};
    check(rabbet_session_create(model, &session, &error));
    for (size_t i = 0; i < rabbet_model_input_count(model); i++)
        check(rabbet_session_set_input(session, rabbet_model_input(model, i)->name, &token, &error));
    double added[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        added[i] = run_ms(session, fitted[i % 2]);
        added[i] -= run_ms(session, NULL);
    }
    rabbet_session_release(session);
    return sort_for_median(added, SAMPLES);
}

int main(int argc, char **argv) {
    static rabbet_adapter *adapters[ADAPTERS + 1];
    static rabbet_fitted_adapter *fitted[ADAPTERS + 1];
    static rabbet_context *context;
    static rabbet_model *model;
    if (argc != 4)
        subject_fail("usage: swap BACKEND MODEL ADAPTER");
    rabbet_open_options options = {
        .struct_size = sizeof options, .backend = argv[1], .threads = 1, .adapters = adapters, .adapter_count = 1};
    check(rabbet_context_create(NULL, &context, &error));
    check(rabbet_adapter_open(argv[3], NULL, &adapters[0], &error));
    check(rabbet_model_open(context, argv[2], &options, &model, &error));
    check(rabbet_model_fit_adapter(model, adapters[0], &fitted[0], &error));

    /* The open leaves free memory behind, which would hide growth from the resident size. */
    size_t before = heap_bytes();
    for (size_t i = 1; i <= ADAPTERS; i++) {
        check(rabbet_adapter_open(argv[3], NULL, &adapters[i], &error));
        check(rabbet_model_fit_adapter(model, adapters[i], &fitted[i], &error));
        rabbet_adapter_release(adapters[i]);
    }
    double each = (double)(heap_bytes() - before) / ADAPTERS;
    double swap = swap_ms(model, fitted);

    options.merge_adapter = true;
    uint64_t start = clock_ns();
    check(rabbet_model_open(context, argv[2], &options, &model, &error));
    printf("{\"swap_ms\": %f, \"merge_ms\": %f, \"bytes\": %f}\n", swap, ns_to_ms(clock_ns() - start), each);
    return 0;
}
