/* For the subjects that go through rabbet: the adapter that BENCH_ADAPTER names, merged if BENCH_MERGE is set. */
#ifndef RABBET_BENCH_WITH_ADAPTER_H
#define RABBET_BENCH_WITH_ADAPTER_H

#include "rabbet/rabbet.h"

#include <stdlib.h>

static inline rabbet_status open_with_adapter(rabbet_context *context, const char *path, rabbet_open_options options,
                                              rabbet_model **out_model, rabbet_session **out_session,
                                              rabbet_error *error) {
    static rabbet_adapter *adapter;
    static rabbet_fitted_adapter *fitted;
    options.adapters = &adapter;
    options.adapter_count = getenv("BENCH_ADAPTER") != NULL;
    options.merge_adapter = getenv("BENCH_MERGE");
    rabbet_status status =
        options.adapter_count ? rabbet_adapter_open(getenv("BENCH_ADAPTER"), NULL, &adapter, error) : RABBET_OK;
    if (status == RABBET_OK)
        status = rabbet_model_open(context, path, &options, out_model, error);
    if (status == RABBET_OK)
        status = rabbet_session_create(*out_model, out_session, error);
    if (status == RABBET_OK && adapter && !options.merge_adapter)
        status = rabbet_model_fit_adapter(*out_model, adapter, &fitted, error);
    return status == RABBET_OK && fitted ? rabbet_session_set_adapter(*out_session, fitted, 1, error) : status;
}

#endif
