/* What a model says of itself, on its way from a reader through the manifest to the application. */
#ifndef RABBET_FORMATS_METADATA_H
#define RABBET_FORMATS_METADATA_H

#include "base/json.h"
#include "rabbet/model.h"

/** Copies `given` into `memory`. Its texts may be NULL. */
rabbet_status metadata_copy(const rabbet_metadata *given, arena *memory, rabbet_metadata *out_metadata,
                            rabbet_error *error);

/** Adds a pair without copying its texts. */
rabbet_status metadata_add(rabbet_metadata *metadata, arena *memory, const char *key, const char *value,
                           rabbet_error *error);

/** NULL when memory has run out. */
json_t *metadata_to_json(const rabbet_metadata *metadata);
rabbet_status metadata_from_json(json_t *json, arena *memory, rabbet_metadata *out_metadata, rabbet_error *error);

#endif
