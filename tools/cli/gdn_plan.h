/* What the arguments of `rabbet gdn` ask for. */
#ifndef RABBET_TOOLS_CLI_GDN_PLAN_H
#define RABBET_TOOLS_CLI_GDN_PLAN_H

#include "cli/flags.h"
#include "gdn/data.h"

typedef struct gdn_plan {
    gdn_folder folder;
    /** NULL for rabbet's own kernel. */
    const char *step_model;
    const char *batch_model;
    /** CORE, unless that is auto. */
    bool has_core;
    uint64_t core;
    size_t iterations;
    double max_error;
} gdn_plan;

/** The command's forms, for its help. */
extern const char gdn_forms[];

/** Any failure is wrong usage. */
rabbet_status gdn_plan_parse(const flags *options, gdn_plan *out_plan, rabbet_error *error);

#endif
