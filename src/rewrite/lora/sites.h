/* The places in an ONNX model where a layer applies its weight. */
#ifndef RABBET_REWRITE_LORA_SITES_H
#define RABBET_REWRITE_LORA_SITES_H

#include "adapter/modules.h"
#include "onnx/graph.h"

typedef struct lora_site {
    /** The node that reads the weight. */
    onnx_node *node;
    /** The node that gives the product in floats, which may be the same. */
    onnx_node *last;
    /** An Add of the bias, or NULL. */
    onnx_node *adder;
    /** In floats, or indices. */
    onnx_value *input;
    rabbet_dtype dtype;
    /** The constant, behind whatever casts and transposes lead from it to input `weight_index` of the node. */
    const onnx_value *weight;
    size_t weight_index;
    /** NULL without one. */
    const onnx_value *bias;
    /** Whether the constant, and what the node reads, are the transpose of PyTorch's weight. */
    bool stored_transposed;
    bool read_transposed;
    lora_module module;
} lora_site;

typedef struct lora_survey {
    onnx_model *model;
    /** Where the external data is; NULL if there is none. */
    const char *folder;
    /** Those of one branch are calls of one module. Branches are numbered in order of their first site. */
    lora_site *sites;
    size_t site_count;
    size_t branch_count;
} lora_survey;

/** Finds, names and numbers the sites, in subgraphs too. The same model always gives the same numbers. */
rabbet_status lora_survey_model(onnx_model *model, const char *folder, lora_survey *out_survey, rabbet_error *error);

/* Its steps. */

/** False if the node is no site. */
bool lora_recognise(onnx_node *node, lora_site *out_site);
/** Sets the module's path, alias and names, and says whether something was folded into it. */
rabbet_status lora_name_site(const onnx_model *model, lora_site *site, rabbet_error *error);
/** Adds what the model's names say exists; see module_table. */
rabbet_status lora_add_traces(const onnx_model *model, json_t *traces, rabbet_error *error);
bool lora_is_from_genai(const onnx_model *model);

#endif
