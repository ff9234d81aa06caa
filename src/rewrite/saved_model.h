/* Mending the optimised model that ONNX Runtime saves, where the vendor would refuse to load it back. */
#ifndef RABBET_REWRITE_SAVED_MODEL_H
#define RABBET_REWRITE_SAVED_MODEL_H

#include "rabbet/error.h"

/** `path` is in `folder`, beside its external data. The file is written again only if it needs a mend. */
rabbet_status saved_model_mend(const char *path, const char *folder, rabbet_error *error);

#endif
