/* Sampling without sorting.
 *
 * Each limit is a floor under the logits. That of top-p is never worked out: a token is drawn, and kept if the likelier
 * ones weigh less than top-p. Otherwise the next draw is among those, which leaves the chances in proportion.
 */
#include "generate/sampler.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/random.h"
#include "kernels/softmax/softmax.h"

/* Below this, dividing by the temperature could overflow, and only the highest logit has a chance anyway. */
#define LOWEST_TEMPERATURE 1e-20

typedef struct distribution {
    const softmax_variant *kernels;
    const float *logits;
    size_t count;
    size_t blocks;
    float *maxima;
    float *masses;
    softmax_weights weights;
} distribution;

rabbet_status sampling_check(const sampling *settings, rabbet_error *error) {
    if (!(settings->temperature >= 0 && isfinite(settings->temperature)))
        return fail(error, RABBET_INVALID_ARGUMENT, "the temperature is %g; it must be 0 or more",
                    settings->temperature);
    if (!(settings->top_p >= 0 && settings->top_p <= 1 && settings->min_p >= 0 && settings->min_p <= 1))
        return fail(error, RABBET_INVALID_ARGUMENT, "top-p is %g and min-p %g; each must be from 0 to 1",
                    settings->top_p, settings->min_p);
    if (!(settings->repeat_penalty > 0 && isfinite(settings->repeat_penalty)))
        return fail(error, RABBET_INVALID_ARGUMENT, "the repetition penalty is %g; it must be above 0, and 1 is none",
                    settings->repeat_penalty);
    return RABBET_OK;
}

/* Offers values to a heap of the `k` highest so far, whose lowest is first. */
static void keep_highest(float *heap, size_t k, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!(values[i] > heap[0]))
            continue;
        size_t at = 0;
        for (size_t child = 1; child < k; at = child, child = 2 * at + 1) {
            child += child + 1 < k && heap[child + 1] < heap[child];
            if (values[i] <= heap[child])
                break;
            heap[at] = heap[child];
        }
        heap[at] = values[i];
    }
}

/* The k-th highest logit is no lower than the k-th highest maximum, so only blocks above that are read. */
static float find_kth_highest(const distribution *all, float *heap, size_t k) {
    for (size_t i = 0; i < k; i++)
        heap[i] = -INFINITY;
    keep_highest(heap, k, all->maxima, all->blocks);
    for (size_t i = 1; i < k; i++)
        heap[i] = heap[0];
    for (size_t block = 0; block < all->blocks; block++)
        if (all->maxima[block] > heap[0])
            keep_highest(heap, k, all->logits + block * SOFTMAX_BLOCK,
                         size_min(SOFTMAX_BLOCK, all->count - block * SOFTMAX_BLOCK));
    return heap[0];
}

/* Sets the floor, and gives what the logits from there up weigh. */
static double weigh_from(distribution *all, float floor) {
    all->weights.floor = floor;
    all->kernels->masses(all->logits, all->count, all->maxima, all->weights, all->masses);
    double total = 0;
    for (size_t block = 0; block < all->blocks; block++)
        total += all->masses[block];
    return total;
}

/* The token at which the weights, taken in order, pass `target`. Rounding can leave it just past the last that counts.
 */
static size_t find_by_weight(const distribution *all, double target) {
    size_t chosen = 0;
    for (size_t block = 0; block < all->blocks && target >= 0; block++) {
        chosen = all->masses[block] > 0 ? block : chosen;
        target -= all->masses[block];
    }
    target += all->masses[chosen];
    size_t start = chosen * SOFTMAX_BLOCK;
    for (size_t i = start; i < size_min(start + SOFTMAX_BLOCK, all->count) && (target >= 0 || i == start); i++) {
        float weight =
            all->logits[i] >= all->weights.floor ? expf((all->logits[i] - all->weights.top) * all->weights.scale) : 0;
        chosen = weight > 0 ? i : chosen;
        target = fmax(target, 0) - weight;
    }
    return chosen;
}

static size_t draw(sampler *self, distribution *all, float *heap, size_t k) {
    const sampling *settings = &self->settings;
    float floor = k ? find_kth_highest(all, heap, k) : -INFINITY;
    float least_likely = (float)(all->weights.top + settings->temperature * log(settings->min_p));
    double nucleus = settings->top_p < 1 || floor >= least_likely ? weigh_from(all, floor) : 0;
    double total = floor >= least_likely ? nucleus : weigh_from(all, least_likely);
    nucleus *= settings->top_p;
    for (;;) {
        size_t chosen = find_by_weight(all, next_fraction(&self->random_state) * total);
        if (settings->top_p >= 1 || all->logits[chosen] == all->weights.top)
            return chosen;
        total = weigh_from(all, nextafterf(all->logits[chosen], INFINITY));
        if (total < nucleus)
            return chosen;
    }
}

static const float *penalise(const float *logits, size_t count, const int64_t *earlier, size_t earlier_count,
                             float penalty, float *copy) {
    memcpy(copy, logits, count * sizeof *copy);
    for (size_t i = 0; i < earlier_count; i++)
        if ((uint64_t)earlier[i] < count)
            copy[earlier[i]] = logits[earlier[i]] < 0 ? logits[earlier[i]] * penalty : logits[earlier[i]] / penalty;
    return copy;
}

rabbet_status sampler_choose(sampler *self, const float *logits, size_t count, const int64_t *earlier,
                             size_t earlier_count, int64_t *out_id, rabbet_error *error) {
    const sampling *settings = &self->settings;
    size_t blocks = divide_up(count, SOFTMAX_BLOCK);
    size_t k = settings->top_k < count ? settings->top_k : 0;
    bool penalises = settings->repeat_penalty != 1;
    self->scratch.size = 0;
    float *room = buffer_extend(&self->scratch, (2 * blocks + k + (penalises ? count : 0)) * sizeof *room);
    if (!room)
        return fail_memory(error);
    if (penalises)
        logits =
            penalise(logits, count, earlier, earlier_count, (float)settings->repeat_penalty, room + 2 * blocks + k);
    distribution all = {softmax_best_variant(), logits, count, blocks, room, room + blocks, {.top = -INFINITY}};
    all.kernels->maxima(logits, count, all.maxima);
    size_t best = 0;
    for (size_t block = 0; block < blocks; block++) {
        best = all.maxima[block] > all.weights.top ? block * SOFTMAX_BLOCK : best;
        all.weights.top = all.maxima[block] > all.weights.top ? all.maxima[block] : all.weights.top;
    }
    if (!isfinite(all.weights.top))
        return fail(error, RABBET_RUN_FAILED, "the model's logits are not finite numbers");
    while (logits[best] != all.weights.top)
        best++;
    all.weights.scale = (float)(1 / fmax(settings->temperature, LOWEST_TEMPERATURE));
    *out_id = (int64_t)(settings->temperature > 0 ? draw(self, &all, room + 2 * blocks, k) : best);
    return RABBET_OK;
}
