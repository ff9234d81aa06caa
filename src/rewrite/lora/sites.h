/* The places in an ONNX model where a layer applies its weight. */
#ifndef RABBET_REWRITE_LORA_SITES_H
#define RABBET_REWRITE_LORA_SITES_H

#include "adapter/modules.h"
#include "rewrite/editor.h"

/** A graph, which may be a branch or the body of a loop, and so see the values of another. */
typedef struct lora_scope {
    editor *edit;
    const struct lora_scope *outer;
} lora_scope;

typedef struct lora_site {
    const lora_scope *scope;
    /** The node that reads the weight; the one that gives the product in floats; and an Add of the bias, or NULL. */
    Onnx__Node *node;
    Onnx__Node *last;
    Onnx__Node *adder;
    /** In floats, or indices. */
    const char *input;
    rabbet_dtype dtype;
    const Onnx__Tensor *weight;
    const char *weight_name;
    size_t weight_slot;
    /** "" without one. */
    const char *bias_name;
    /** Whether the tensor, and what the node reads, are the transpose of PyTorch's weight. */
    bool stored_transposed;
    bool read_transposed;
    lora_module module;
} lora_site;

typedef struct lora_survey {
    editor *main;
    /** Where the external data is; NULL if there is none. */
    const char *folder;
    lora_scope **scopes;
    size_t scope_count;
    /** Those of one branch are calls of one module. Branches are numbered in order of their first site. */
    lora_site *sites;
    size_t site_count;
    size_t branch_count;
} lora_survey;

/** Finds, names and numbers the sites. The same model always gives the same numbers. */
rabbet_status lora_survey_model(editor *main, const char *folder, lora_survey *out_survey, rabbet_error *error);

/* Its steps. */

/** False if the node is no site. */
bool lora_recognise(const lora_scope *scope, Onnx__Node *node, lora_site *out_site);
/** Sets the module's path, alias and names, and says whether something was folded into it. */
rabbet_status lora_name_site(const lora_survey *survey, lora_site *site, rabbet_error *error);
/** Adds what the graph's names say exists; see module_table. */
rabbet_status lora_add_traces(const lora_survey *survey, const lora_scope *scope, json_t *traces, rabbet_error *error);
bool lora_is_from_genai(const lora_survey *survey);

#endif
