/* How far the reference is from itself: some sound models amplify rounding, and some are random. */
#include "analysis/judge.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

enum {
    /** Smaller constants are often sizes or bounds. Changing the larger ones would only copy them. */
    FEWEST_JITTERED = 16,
    MOST_JITTERED = 1 << 16
};

/** Two draws of the same noise are seldom further apart than this. */
#define NOISE_MARGIN 3.0
/** An output of zeros has a relative L2 of 1. Noise that would excuse anything near that leaves nothing to check. */
#define MOST_EXCUSED_L2 0.5

/*
 * How many neighbours away a float goes. The first is what another kernel's rounding does. The second, 1e-5 of a value,
 * is sure to tip some of a quantised model's roundings, which the first only may.
 */
static const uint32_t jitter_steps[JITTER_ROUNDS] = {4, 128};

/* Equal values stay equal, and round ones, which no rounding made, stay as they are. */
static void jitter(rabbet_tensor *tensor, uint32_t round) {
    uint32_t *words = tensor->data;
    for (size_t i = tensor->dtype == RABBET_FLOAT32 ? tensor_element_count(tensor) : 0; i-- > 0;) {
        uint32_t exponent = words[i] >> 23 & 0xff;
        bool goes_up = (words[i] * (0x9e3779b1U + 2 * round * 0x3779b1U)) >> 31;
        if ((words[i] & 0xfff) && exponent > 0 && exponent < 0xfe)
            words[i] = goes_up ? words[i] + jitter_steps[round] : words[i] - jitter_steps[round];
    }
}

typedef struct jittering {
    const char *folder;
    arena *memory;
    uint32_t round;
} jittering;

static rabbet_status jitter_weight(const onnx_tensor *weight, void *user, rabbet_error *error) {
    const jittering *plan = user;
    size_t size;
    rabbet_tensor *values;
    if (weight->dtype != RABBET_FLOAT32 || !shape_byte_size(RABBET_UINT8, weight->rank, weight->shape, &size) ||
        size < FEWEST_JITTERED || size > MOST_JITTERED)
        return RABBET_OK;
    TRY(onnx_tensor_load(weight, plan->folder, &values, error));
    jitter(values, plan->round);
    rabbet_status status = onnx_tensor_replace(weight, values, plan->memory, error);
    rabbet_tensor_release(values);
    return status;
}

rabbet_status jitter_model(onnx_model *model, const char *folder, int round, mapping *out_file, rabbet_error *error) {
    onnx_written written;
    TRY(onnx_each_tensor(model, jitter_weight, &(jittering){folder, model->memory, (uint32_t)round}, error));
    TRY(onnx_write(model, (onnx_write_options){0}, model->memory, &written, error));
    *out_file = written.model;
    return RABBET_OK;
}

static rabbet_status start_jittered(study *work, int round, arena *memory, trial *run, rabbet_error *error) {
    onnx_model *model;
    path_buffer folder;
    trial_settings settings = work->reference_settings;
    settings.no_cache = true;
    TRY(study_read_onnx(work, memory, &model, error));
    TRY(jitter_model(model, study_folder(work, &folder), round, &settings.model, error));
    return trial_start(run, &settings, error);
}

static rabbet_status run_in_study(void *user, int round, const tensor_set *inputs, tensor_set *outputs,
                                  rabbet_error *error) {
    study *work = user;
    if (round == NO_JITTER || work->source->format != &onnx_format)
        return study_run_reference(work, inputs, outputs, error);
    arena memory = {0};
    trial *run = &work->jittered[round];
    rabbet_status status = trial_is_ready(run) ? RABBET_OK : start_jittered(work, round, &memory, run, error);
    arena_free(&memory);
    return status == RABBET_OK ? trial_run(run, inputs, outputs, NULL, error) : status;
}

noise_source study_noise_source(study *work) {
    return (noise_source){run_in_study, work, &work->check};
}

/** The furthest that one output moved when the reference ran again, or ran with its floats changed a little. */
typedef struct output_noise {
    double rel_l2;
    double max_abs;
    bool is_random;
    /** Its shape or its integers changed, which no distance measures. */
    bool jumps;
} output_noise;

static rabbet_status note_distances(const tensor_set *first, const tensor_set *second, bool is_repeat,
                                    self_noise *noise, rabbet_error *error) {
    for (size_t i = 0; i < first->count; i++) {
        const char *name = first->items[i].name;
        const rabbet_tensor *other = tensor_set_find(second, name);
        comparison found =
            other ? tensor_compare(other, first->items[i].tensor, tolerance_for(other->dtype)) : (comparison){0};
        output_noise *furthest = name_map_get(&noise->by_output, name);
        if (!furthest) {
            furthest = arena_array(&noise->memory, 1, sizeof *furthest);
            name = arena_string(&noise->memory, name);
            if (!furthest || !name || !name_map_put(&noise->by_output, &noise->memory, name, furthest))
                return fail_memory(error);
        }
        if (found.same_shape && isfinite(found.rel_l2) && isfinite(found.max_abs)) {
            furthest->rel_l2 = fmax(furthest->rel_l2, found.rel_l2);
            furthest->max_abs = fmax(furthest->max_abs, found.max_abs);
        }
        furthest->jumps |= other && (!found.same_shape || (dtype_is_exact(other->dtype) && found.disagreeing));
        furthest->is_random |= is_repeat && other && (!found.same_shape || found.disagreeing);
        noise->is_random |= furthest->is_random;
    }
    return RABBET_OK;
}

static rabbet_status measure(const noise_source *reference, const tensor_set *inputs, self_noise *noise,
                             rabbet_error *error) {
    tensor_set_auto first = {0};
    tensor_set_auto second = {0};
    noise->is_measured = true;
    TRY(reference->run(reference->user, NO_JITTER, inputs, &first, error));
    TRY(reference->run(reference->user, NO_JITTER, inputs, &second, error));
    TRY(note_distances(&first, &second, true, noise, error));
    for (int round = 0; round < JITTER_ROUNDS && !noise->is_random; round++) {
        tensor_set_auto moved = {0};
        TRY(tensor_set_copy_all(&moved, inputs, error));
        for (size_t i = 0; i < moved.count; i++)
            jitter((rabbet_tensor *)moved.items[i].tensor, (uint32_t)round);
        TRY(reference->run(reference->user, round, &moved, &second, error));
        TRY(note_distances(&first, &second, false, noise, error));
    }
    noise->is_complete = true;
    return RABBET_OK;
}

void self_noise_clear(self_noise *noise) {
    arena_free(&noise->memory);
    *noise = (self_noise){0};
}

rabbet_status weigh_against_noise(const noise_source *reference, const tensor_set *inputs, const char *output,
                                  self_noise *noise, finding *result, rabbet_error *error) {
    if (!noise->is_measured && measure(reference, inputs, noise, error) == RABBET_OUT_OF_MEMORY)
        return RABBET_OUT_OF_MEMORY;
    const output_noise *found = name_map_get(&noise->by_output, output);
    output_noise own = found ? *found : (output_noise){0};
    bool is_within =
        result->measures.rel_l2 <= NOISE_MARGIN * own.rel_l2 && result->measures.max_abs <= NOISE_MARGIN * own.max_abs;
    result->noise = own.rel_l2;
    result->is_random = own.is_random;
    result->is_unsteady = own.jumps || (is_within && result->measures.same_shape);
    if (result->is_random) {
        result->verdict[0] = '\0';
        text_append(result->verdict, sizeof result->verdict, "CANNOT BE CHECKED: the reference is random%s",
                    is_within ? ", and the difference is within its own" : "");
    } else if (is_within && !result->is_exact) {
        const rabbet_check_options *check = reference->check;
        result->passed = !check->atol && !check->rtol && !check->min_cosine && !check->steps &&
                         result->measures.rel_l2 <= MOST_EXCUSED_L2;
        result->verdict[result->passed ? 0 : strlen(result->verdict)] = '\0';
        text_append(result->verdict, sizeof result->verdict, "%s within the reference's own rounding noise of %.2g",
                    result->passed ? "agrees" : "; that is", own.rel_l2);
    }
    return RABBET_OK;
}

bool draws_random_numbers(const onnx_node *node) {
    double is_training;
    return onnx_is(node, "", "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike") ||
           (onnx_is(node, "", "Dropout") && onnx_input(node, 2) &&
            !(onnx_read_scalar(node->inputs[2], &is_training) && is_training == 0));
}

json_t *list_random_nodes(study *work) {
    json_t *nodes = study_parse(work, NULL) == RABBET_OK ? json_array() : NULL;
    if (!work->onnx)
        return nodes;
    ONNX_EACH_NODE (node, work->onnx)
        if (draws_random_numbers(node))
            nodes = json_push(nodes, node_to_json(node));
    return nodes;
}
