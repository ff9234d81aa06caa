/* The check of a compile, which runs in the worker. */
#ifndef RABBET_ANALYSIS_CHECK_H
#define RABBET_ANALYSIS_CHECK_H

#include "compile/worker.h"

/** Runs what was compiled beside the plainest form on the same vendor, through sessions, as an application would. */
worker_check check_compile;

#endif
