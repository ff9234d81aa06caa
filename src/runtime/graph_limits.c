/* What a backend supports of each WebNN operator: what the specification allows, less what it cannot do exactly. */
#include "backends/extensions.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/format.h"
#include "rewrite/workarounds/workarounds.h"
#include "runtime/context.h"
#include "webnn/operator.h"

#include <string.h>

static const operand_rule ports[] = {{"input", ALL_TYPES | NIBBLE_TYPES, ANY_RANK},
                                     {"constant", ALL_TYPES | NIBBLE_TYPES, ANY_RANK},
                                     {"output", ALL_TYPES | NIBBLE_TYPES, ANY_RANK}};

static dtype_set lost_types(const workaround_table *table, const operator_kind *kind, const operand_rule *rule) {
    bool is_index = rule->types == INDEX_TYPES || rule->types == PLACE_TYPES;
    if (!table || !kind || is_index)
        return 0;
    /* Quantising to 32 bits adds in 64. */
    bool adds_in_long = strcmp(kind->name, "quantizeLinear") == 0;
    dtype_set narrowed = LONG_TYPES | (adds_in_long ? WORD_TYPES : 0);
    return workarounds_refused_types(table, kind->op_type) | (table->needs_guards ? narrowed : 0);
}

rabbet_status rabbet_context_operand_limits(rabbet_context *context, const char *backend_name,
                                            const char *operator_name, size_t index, rabbet_operand_limits *limits,
                                            rabbet_error *error) {
    if (!context || !backend_name || !limits)
        return fail(error, RABBET_INVALID_ARGUMENT, "it needs a context, a backend and limits");
    backend *vendor;
    TRY(registry_find(&context->backends, backend_name, &vendor, error));
    if (!text_in_list(onnx_format.name, vendor->table.formats))
        return fail(error, RABBET_UNSUPPORTED, "%s does not take graphs", backend_name);
    const operator_kind *kind = operator_name ? operator_find(operator_name) : NULL;
    if (operator_name && !kind)
        return fail(error, RABBET_INVALID_ARGUMENT, "WebNN has no operator '%.200s'", operator_name);
    const operand_rule *first = kind ? kind->rules : ports;
    const operand_rule *rule = first;
    for (; (size_t)(rule - first) < index; rule++)
        if (strcmp(rule->name, "output") == 0)
            return fail(error, RABBET_NOT_FOUND, "it has no operand %zu", index);
    dtype_set allowed = rule->types == SAME_TYPE ? first->types : rule->types;
    rabbet_operand_limits ours = {
        .struct_size = sizeof ours,
        .operand = rule->name,
        .dtypes = allowed & ~lost_types(backend_extension(&vendor->table, WORKAROUNDS_EXTENSION), kind, rule),
        .min_rank = rule->min_rank,
        .max_rank = rule->max_rank,
        .max_elements = INT32_MAX,
        .preferred_layout = "nchw"};
    return sized_fill(limits, &ours, "rabbet_operand_limits", error);
}
