/* Opening and applying the adapter of --lora. */
#include "cli/lora.h"

#include "base/error.h"

#include <math.h>

rabbet_status invocation_open_adapter(invocation *call, const char *path, rabbet_error *error) {
    /* For a file without a config, --lora-scale is thus the whole scale. */
    rabbet_adapter_options options = {.struct_size = sizeof options,
                                      .scale_without_config = !isnan(call->options.lora_scale)};
    return path ? rabbet_adapter_open(path, &options, &call->adapter, error) : RABBET_OK;
}

rabbet_status invocation_apply_adapter(invocation *call, rabbet_error *error) {
    if (!call->adapter || rabbet_model_get_info(call->model)->adapter_merged)
        return RABBET_OK;
    rabbet_fitted_adapter *fitted;
    TRY(rabbet_model_fit_adapter(call->model, call->adapter, &fitted, error));
    rabbet_status status = rabbet_session_set_adapter(
        call->session, fitted, isnan(call->options.lora_scale) ? 1 : (float)call->options.lora_scale, error);
    rabbet_fitted_adapter_release(fitted);
    return status;
}
