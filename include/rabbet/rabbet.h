/* rabbet: everything an application needs. Authors of backends include backend.h instead. */
#ifndef RABBET_RABBET_H
#define RABBET_RABBET_H

#include "rabbet/adapter.h"
#include "rabbet/analysis.h"
#include "rabbet/cache.h"
#include "rabbet/context.h"
#include "rabbet/error.h"
#include "rabbet/gdn.h"
#include "rabbet/generate.h"
#include "rabbet/graph.h"
#include "rabbet/job.h"
#include "rabbet/model.h"
#include "rabbet/session.h"
#include "rabbet/state.h"
#include "rabbet/tensor.h"
#include "rabbet/tokenizer.h"
#include "rabbet/version.h"

#endif
