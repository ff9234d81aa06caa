/* The caller's word on where a model or an adapter comes from. */
#ifndef RABBET_FORMATS_GIVEN_SOURCE_H
#define RABBET_FORMATS_GIVEN_SOURCE_H

#include "rabbet/model.h"

/** Copies it, and checks that it has what its kind needs and nothing that its kind would ignore. */
rabbet_status source_accept(const rabbet_source *given, rabbet_source *out_source, rabbet_error *error);

#endif
