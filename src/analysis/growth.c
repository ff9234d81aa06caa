/* Following the error of a quantised model through the layers of its source. */
#include "analysis/growth.h"

#include "analysis/locate.h"
#include "base/checked.h"
#include "base/error.h"
#include "formats/format.h"
#include "onnx/cut.h"
#include "onnx/infer.h"
#include "tensor/compare.h"
#include "tensor/dtype.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_LISTED_LAYERS = 10
};

typedef struct layer {
    const onnx_value *value;
    double rel_l2;
    /** Over the largest error that reaches the node. */
    double growth;
} layer;

typedef struct comparing {
    arena memory;
    mapping other_file;
    tensor_set own;
    tensor_set other;
} comparing;

static int by_growth(const void *left, const void *right) {
    double a = ((const layer *)left)->growth;
    double b = ((const layer *)right)->growth;
    return (a < b) - (a > b);
}

/* A static quantiser folds an activation into the rounding that follows a node, so the tensor that stands for the
 * source's is the one after that rounding. NaN if the subject has none. */
static double error_at(comparing *job, const onnx_value *value) {
    const char *rounded = arena_format(&job->memory, "%s_DequantizeLinear_Output", onnx_name(value));
    const rabbet_tensor *expected = tensor_set_find(&job->other, onnx_name(value));
    const rabbet_tensor *actual = rounded ? tensor_set_find(&job->own, rounded) : NULL;
    actual = actual ? actual : tensor_set_find(&job->own, onnx_name(value));
    if (!actual || !expected || dtype_is_exact(expected->dtype) || dtype_is_exact(actual->dtype) ||
        !value->depends_on_data)
        return NAN;
    comparison found = tensor_compare(actual, expected, tolerance_for(expected->dtype));
    return found.same_shape && isfinite(found.rel_l2) ? found.rel_l2 : NAN;
}

static rabbet_status list_layers(comparing *job, const onnx_model *other, json_t **out_found, rabbet_error *error) {
    double *errors = arena_array(&job->memory, other->values.count, sizeof *errors);
    layer *layers = arena_array(&job->memory, other->values.count, sizeof *layers);
    size_t count = 0;
    if (!errors || !layers)
        return fail_memory(error);
    ONNX_EACH_IN_GRAPH (node, other->graph) {
        double before = 0;
        for (size_t i = 0; i < node->input_count; i++)
            before = node->inputs[i] ? fmax(before, errors[node->inputs[i]->id]) : before;
        for (size_t i = 0; i < node->output_count; i++) {
            const onnx_value *value = node->outputs[i];
            if (!value || !value->depends_on_data)
                continue;
            double after = error_at(job, value);
            errors[value->id] = isnan(after) ? before : after;
            if (!isnan(after))
                layers[count++] = (layer){value, after, after - before};
        }
    }
    if (!count)
        return fail(error, RABBET_NOT_FOUND, "the two models have no tensor of the same name");
    qsort(layers, count, sizeof *layers, by_growth);
    json_t *listed = json_array();
    for (size_t i = 0; i < size_min(count, MOST_LISTED_LAYERS) && layers[i].growth > 0; i++) {
        json_t *item = node_to_json(layers[i].value->producer);
        json_object_update_new(item, json_pack("{s:o, s:f, s:f}", "tensor", json_readable(onnx_name(layers[i].value)),
                                               "rel_l2", layers[i].rel_l2, "growth", layers[i].growth));
        listed = json_push(listed, item);
    }
    *out_found = json_pack("{s:o, s:I}", "layers", listed, "compared", (json_int_t)count);
    return *out_found ? RABBET_OK : fail_memory(error);
}

static rabbet_status compare_layers(comparing *job, study *work, const trial_settings *settings,
                                    const tensor_set *inputs, const tensor_set *other_inputs, json_t **out_found,
                                    rabbet_error *error) {
    const model_format *format;
    onnx_model *own;
    onnx_model *other;
    TRY(file_map_path(work->reference_settings.other_path, &job->other_file, error));
    TRY(format_recognise(job->other_file, &format, error));
    if (format != &onnx_format || work->source->format != &onnx_format)
        return fail(error, RABBET_NOT_FOUND, "only the tensors of two ONNX models can be compared");
    TRY(study_read_onnx(work, &job->memory, &own, error));
    TRY(onnx_read(job->other_file, &job->memory, &other, error));
    onnx_infer(other);
    onnx_expose_all(own);
    onnx_expose_all(other);
    /* Exposed tensors leave the optimiser nothing to fuse, and it fails on a weight that is one. */
    trial_settings plain = *settings;
    plain.open.no_optimize = true;
    if (run_variation(&plain, own, inputs, &job->memory, &job->own, error) != RABBET_OK ||
        run_variation(&work->reference_settings, other, other_inputs, &job->memory, &job->other, error) != RABBET_OK)
        return fail_within(error, RABBET_NOT_FOUND, "a model cannot show its tensors");
    return list_layers(job, other, out_found, error);
}

rabbet_status find_error_growth(study *work, const trial_settings *settings, const tensor_set *inputs,
                                const tensor_set *other_inputs, json_t **out_found, rabbet_error *error) {
    comparing job = {0};
    rabbet_status status = compare_layers(&job, work, settings, inputs, other_inputs, out_found, error);
    tensor_set_clear(&job.own);
    tensor_set_clear(&job.other);
    file_unmap(&job.other_file);
    arena_free(&job.memory);
    return status;
}
