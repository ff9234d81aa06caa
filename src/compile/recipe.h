/* A recipe is a JSON object of everything, apart from the model's bytes, that changes an artefact.
 *
 * The same object is hashed into the key, sent to the worker, and turned into the backend's request. So a setting
 * cannot reach a compiler without reaching the key.
 */
#ifndef RABBET_COMPILE_RECIPE_H
#define RABBET_COMPILE_RECIPE_H

#include "backends/registry.h"
#include "base/digest.h"
#include "rabbet/model.h"
#include "tensor/signature.h"

/** The part that comes from the caller's options, checked. */
rabbet_status recipe_from_options(const rabbet_open_options *options, json_t **out_choices, rabbet_error *error);

/** Completes `choices` for one started backend. NULL when memory has run out. */
json_t *recipe_for_backend(json_t *choices, const char *format, const backend *vendor,
                           const rabbet_backend_device *device, bool optimize);

/** The digest of a text and a recipe, or a part of one. The order of its keys does not matter. */
rabbet_status recipe_digest(const char *text, const json_t *recipe, digest *out_digest, rabbet_error *error);

/** Fills in what a recipe and a model's entries decide, and zeroes the rest. The request borrows from all three. */
rabbet_status recipe_to_request(json_t *recipe, const entry_list *entries, arena *memory,
                                rabbet_backend_request *out_request, rabbet_error *error);

/** Whether products with quantised weights may round their activations to 8 bits. */
bool recipe_allows_int8(const json_t *recipe);

#endif
