/* Finding the convention that a Gated DeltaNet data folder was written in. */
#ifndef RABBET_TOOLS_GDN_CONVENTION_H
#define RABBET_TOOLS_GDN_CONVENTION_H

#include "gdn/data.h"

typedef struct gdn_fit {
    bool found;
    /** Whatever of the folder's stated convention fits is kept exactly. */
    gdn_convention convention;
} gdn_fit;

/** Looks for a convention in which the float64 reference gives the folder's expected results. */
rabbet_status gdn_find_convention(const gdn_folder *folder, double max_error, gdn_fit *out_fit, rabbet_error *error);

#endif
