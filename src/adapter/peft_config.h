/* PEFT's adapter_config.json. */
#ifndef RABBET_ADAPTER_PEFT_CONFIG_H
#define RABBET_ADAPTER_PEFT_CONFIG_H

#include "adapter/adapter.h"
#include "base/json.h"

#define PEFT_CONFIG_FILE "adapter_config.json"

/** Fails unless the text is a JSON object. The caller releases it. */
rabbet_status peft_config_parse(mapping text, json_t **out_config, rabbet_error *error);

/* A failure of these two, unless it is for lack of memory, says why the adapter cannot be applied. */

/** Whether every setting is implemented or makes no difference. */
rabbet_status peft_config_check(json_t *config, rabbet_error *reason);

/** For a config that has passed: gives each change its scale, and checks the changes against the config. */
rabbet_status peft_config_apply(json_t *config, rabbet_adapter *adapter, rabbet_error *reason);

#endif
