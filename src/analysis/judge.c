/* Judging one output. */
#include "analysis/judge.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* What rounding to 8 bits at every layer leaves of a sound model. */
static const struct {
    /** Of the largest expected value: how far any element may be off. */
    double share_of_range;
    double least_cosine;
} allowances[] = {[NOT_QUANTISED] = {0, -1}, [QUANTISED_FINELY] = {0.1, 0.99}, [QUANTISED_COARSELY] = {0.5, 0.95}};

const char *precision_of_results(const char *precision, unsigned rounding) {
    if (rounding & ROUNDS_TO_BFLOAT16 || strcmp(precision, "bf16") == 0)
        return "bf16";
    return rounding & ROUNDS_TO_FLOAT16 || strcmp(precision, "f16") == 0 ? "f16" : "f32";
}

const char *lower_precision(const trial *one, const trial *other) {
    const char *first = precision_of_results(json_text_at(one->info, "precision"), one->ports.rounding);
    const char *second = precision_of_results(json_text_at(other->info, "precision"), other->ports.rounding);
    return strcmp(first, "f32") == 0 || strcmp(second, "bf16") == 0 ? second : first;
}

static bool has_scales(const rabbet_port *info, const rabbet_tensor *tensor) {
    return info && info->channel_count && dtype_is_exact(tensor->dtype) &&
           (info->channel_count == 1 ||
            (info->channel_axis < tensor->rank && tensor->shape[info->channel_axis] == (int64_t)info->channel_count));
}

rabbet_status tensor_to_real(const rabbet_port *info, const rabbet_tensor *tensor, rabbet_tensor **out_real,
                             rabbet_error *error) {
    bool is_scaled = has_scales(info, tensor);
    size_t run = 1;
    for (size_t axis = is_scaled ? info->channel_axis + 1 : tensor->rank; axis < tensor->rank; axis++)
        run *= (size_t)tensor->shape[axis];
    if (dtype_traits_of(tensor->dtype)->kind == DTYPE_COMPLEX)
        return fail(error, RABBET_UNSUPPORTED, "complex numbers cannot be taken as real ones");
    TRY(tensor_create(RABBET_FLOAT32, tensor->rank, tensor->shape, out_real, error));
    float *values = (*out_real)->data;
    for (size_t i = 0, count = tensor_element_count(tensor); i < count; i++) {
        double value = element_load(tensor->dtype, tensor->data, i).real;
        size_t channel = is_scaled ? i / run % info->channel_count : 0;
        values[i] = (float)(is_scaled ? (value - info->zero_points[channel]) * info->scales[channel] : value);
    }
    return RABBET_OK;
}

static tolerance choose_tolerance(const standard *rule, const rabbet_port *info, rabbet_dtype dtype, magnitudes sizes) {
    const rabbet_check_options *check = rule->check;
    bool is_scaled = info && info->channel_count && dtype_is_exact(dtype);
    bool is_narrow = dtype_is_exact(dtype) && dtype != RABBET_BOOL && rabbet_dtype_bits(dtype) <= 16;
    uint32_t steps = !is_narrow ? 0 : check->steps ? *check->steps : is_scaled;
    if (dtype_is_exact(dtype) && !is_scaled)
        return (tolerance){.steps = steps};
    if (dtype_is_exact(dtype))
        dtype = RABBET_FLOAT32;
    if (rabbet_dtype_bits(dtype) >= 16 && strcmp(rule->precision, "f32") != 0)
        dtype = strcmp(rule->precision, "f16") == 0 && dtype != RABBET_BFLOAT16 ? RABBET_FLOAT16 : RABBET_BFLOAT16;
    tolerance allowed = tolerance_for_values(dtype, sizes);
    for (size_t i = 0; is_scaled && i < info->channel_count; i++)
        allowed.absolute = fmax(allowed.absolute, (steps + 0.5) * info->scales[i]);
    if (rule->quantisation)
        allowed.absolute = fmax(allowed.absolute, allowances[rule->quantisation].share_of_range * sizes.largest);
    /* A cosine that is given alone is the whole test. Only a NaN or an infinity is still too far. */
    if (check->min_cosine && !check->atol && !check->rtol && !check->steps)
        return (tolerance){.absolute = DBL_MAX, .steps = is_scaled ? UINT32_MAX : 0};
    return (tolerance){check->atol ? *check->atol : allowed.absolute, check->rtol ? *check->rtol : allowed.relative,
                       steps};
}

static void give_verdict(const standard *rule, const rabbet_tensor *actual, const rabbet_tensor *expected,
                         finding *result) {
    comparison *found = &result->measures;
    const rabbet_check_options *check = rule->check;
    bool has_own_criterion = check->atol || check->rtol || check->steps;
    double least_cosine = check->min_cosine   ? *check->min_cosine
                          : has_own_criterion ? -1
                                              : allowances[rule->quantisation].least_cosine;
    char *verdict = result->verdict;
    result->passed = found->same_shape && !found->disagreeing && found->cosine >= fmin(least_cosine, 1) - 1e-12;
    if (!found->same_shape) {
        found->max_abs = found->mean_abs = found->rel_l2 = found->cosine = found->passing_absolute = NAN;
        text_append(verdict, sizeof result->verdict, "DIFFERS: it is %s, not %s", tensor_format(actual).text,
                    tensor_format(expected).text);
    } else if (found->disagreeing) {
        text_append(verdict, sizeof result->verdict, "DIFFERS in %zu of %zu values, most at index %zu",
                    found->disagreeing, found->count, found->worst_index);
    } else {
        text_append(verdict, sizeof result->verdict, "%s",
                    result->passed ? "agrees" : "DIFFERS: the cosine is too low");
    }
}

rabbet_status judge_output(const standard *rule, const rabbet_port *info, const rabbet_tensor *actual,
                           const rabbet_tensor *expected, finding *out_finding, rabbet_error *error) {
    /* A stored output may lack its batch. ONNX Runtime makes a scalar output [1] when it is given a scalar input so. */
    rabbet_tensor wanted = *expected;
    if (rule->forgives_batch && info && actual->rank == 0 && port_takes_as_scalar(info, expected))
        wanted.rank = 0;
    if (actual->rank == wanted.rank + 1 && actual->shape[0] == 1 && rule->forgives_batch &&
        shapes_equal(wanted.rank, wanted.shape, wanted.rank, actual->shape + 1)) {
        wanted.rank = actual->rank;
        wanted.shape = actual->shape;
    }
    rabbet_tensor *real = NULL;
    if (has_scales(info, actual) && !dtype_is_exact(expected->dtype))
        TRY(tensor_to_real(info, actual, &real, error));
    magnitudes sizes = tensor_magnitudes(expected);
    *out_finding = (finding){.allowed = choose_tolerance(rule, info, actual->dtype, sizes),
                             .has_values = sizes.largest > 0,
                             .is_exact = dtype_is_exact(actual->dtype) && !real};
    out_finding->measures = tensor_compare(real ? real : actual, &wanted, out_finding->allowed);
    rabbet_tensor_release(real);
    give_verdict(rule, actual, &wanted, out_finding);
    return RABBET_OK;
}
