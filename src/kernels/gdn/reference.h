/* Gated DeltaNet token by token in float64: slow, and plainly right. */
#ifndef RABBET_KERNELS_GDN_REFERENCE_H
#define RABBET_KERNELS_GDN_REFERENCE_H

#include "rabbet/gdn.h"

/** The same contract as rabbet_gdn_run, except that it allocates. Results are rounded to float once, at the end. */
rabbet_status gdn_reference(const rabbet_gdn_call *call, rabbet_error *error);

#endif
