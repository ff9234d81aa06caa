/* How an open went, under the keys that every report shares. */
#ifndef RABBET_ANALYSIS_MODEL_INFO_H
#define RABBET_ANALYSIS_MODEL_INFO_H

#include "rabbet/model.h"

#include <jansson.h>

/** `elapsed_ns` runs up to a session that is ready. NULL when memory has run out. */
json_t *model_info_to_json(const rabbet_model_info *info, uint64_t elapsed_ns);

#endif
