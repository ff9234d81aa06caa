/* Making a Gated DeltaNet data folder. */
#ifndef RABBET_TOOLS_GDN_MAKE_H
#define RABBET_TOOLS_GDN_MAKE_H

#include "gdn/data.h"

/** Writes random inputs, which the seed settles, and the results that the float64 reference gives for them. */
rabbet_status gdn_make_folder(const gdn_folder *folder, uint64_t seed, rabbet_error *error);

#endif
