/*
 * One token, in two passes over the state: one reads it for the key and the query, and one writes it.
 * The including file defines STEP_VECTORS, a panel's width: twice that many sums must fit in registers.
 */
#ifndef RABBET_KERNELS_GDN_STEP_H
#define RABBET_KERNELS_GDN_STEP_H

#include "base/checked.h"
#include "kernels/gdn/panel.h"
#include "kernels/gdn/token.h"
#include "kernels/prefetch.h"

enum {
    /* The columns whose sums are kept at one time. */
    STRIP_WIDTH = 256,
    /* All panels read this many rows before any goes on, so that memory is met nearly in order. */
    BAND_ROWS = 16,
};
_Static_assert(STRIP_WIDTH % (STEP_VECTORS * LANES) == 0, "a strip is whole panels");

typedef struct step {
    /** The query is decayed, since it reads the state from before the token. */
    _Alignas(CACHE_LINE) float query[GDN_MAX_KEY_SIZE];
    float key[GDN_MAX_KEY_SIZE], decay[GDN_MAX_KEY_SIZE];
    /** What the key and the query have found so far in each column of the strip. */
    vector recalled[STRIP_WIDTH / LANES], answers[STRIP_WIDTH / LANES];
    float beta, overlap;
    const float *value;
    float *output;
    /** Only the last of a state's queries writes it. */
    bool writes;
} step;

TARGET static ALWAYS_INLINE void read_band(panel columns, const gdn_head *head, step *work, size_t first_row,
                                           size_t end) {
    const size_t stride = head->call->value_size;
    const size_t place = columns.first_column % STRIP_WIDTH / LANES;
    vector recalled[STEP_VECTORS], answers[STEP_VECTORS];
    UNROLLED
    for (size_t index = 0; index < columns.vectors; index++) {
        recalled[index] = first_row ? work->recalled[place + index] : splat(0);
        answers[index] = first_row ? work->answers[place + index] : splat(0);
    }
    /* Each panel of a band fetches its share of the next band. */
    size_t ahead = ((first_row + BAND_ROWS) * stride + columns.first_column * BAND_ROWS) * sizeof(float);
    for (size_t row = first_row; row < end; row++) {
        float key = work->key[row] * work->decay[row], query = work->query[row];
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++, ahead += sizeof(vector)) {
            if (stride > columns.vectors * LANES && index * sizeof(vector) % CACHE_LINE == 0)
                prefetch(head->state, ahead);
            vector elements = panel_load_once(columns, head->state + row * stride, index);
            recalled[index] += key * elements;
            answers[index] += query * elements;
        }
    }
    UNROLLED
    for (size_t index = 0; index < columns.vectors; index++) {
        work->recalled[place + index] = recalled[index];
        work->answers[place + index] = answers[index];
    }
}

TARGET static ALWAYS_INLINE void write_row(panel columns, float *elements, const step *work, size_t row,
                                           const vector *update) {
    float decay = work->decay[row], key = work->key[row];
    UNROLLED
    for (size_t index = 0; index < columns.vectors; index++)
        panel_store(columns, elements, index, panel_load(columns, elements, index) * decay + key * update[index]);
}

TARGET static ALWAYS_INLINE void write_panel(panel columns, const gdn_head *head, const step *work) {
    const size_t stride = head->call->value_size, place = columns.first_column % STRIP_WIDTH / LANES;
    float *state = head->state;
    vector update[STEP_VECTORS];
    UNROLLED
    for (size_t index = 0; index < columns.vectors; index++) {
        update[index] = work->beta * (panel_load(columns, work->value, index) - work->recalled[place + index]);
        panel_store(columns, work->output, index, work->answers[place + index] + work->overlap * update[index]);
    }
    if (!work->writes)
        return;
    /* Whole rows go forwards, so that the CPU's prefetchers run on into the next head. A narrower panel goes backwards,
     * since the rows that were read last are the ones still in the nearest cache. One loop for both is slower. */
    if (stride == columns.vectors * LANES) {
        for (size_t row = 0; row < head->call->key_size; row++)
            write_row(columns, state + row * stride, work, row, update);
    } else {
        for (size_t row = head->call->key_size; row-- > 0;)
            write_row(columns, state + row * stride, work, row, update);
    }
}

TARGET static void step_strip(const gdn_head *head, step *work, size_t first_column) {
    size_t end = size_min(first_column + STRIP_WIDTH, head->call->value_size);
    /* One panel of whole rows is met in order anyway, and the CPU's own prefetchers follow it. */
    size_t rows = head->call->key_size,
           band = head->call->value_size == (size_t)STEP_VECTORS * LANES ? rows : BAND_ROWS;
    for (size_t row = 0; row < rows; row += band)
        for (size_t column = first_column; column < end; column = panel_end(head, column, STEP_VECTORS))
            ON_PANEL(read_band, STEP_VECTORS, column, head, work, row, size_min(row + band, rows));
    for (size_t column = first_column; column < end; column = panel_end(head, column, STEP_VECTORS))
        ON_PANEL(write_panel, STEP_VECTORS, column, head, work);
}

TARGET static void step_prepare(const gdn_head *head, size_t token, size_t query, step *work) {
    token_view view = view_token(head, token, query, head->call->decay_per_channel);
    vector overlap = {0};
    for (size_t channel = 0; channel < view.key_size; channel += LANES) {
        channels next = load_channels(&view, channel);
        store(work->query + channel, next.query * next.decay);
        store(work->key + channel, next.key);
        store(work->decay + channel, next.decay);
        overlap += next.query * next.key;
    }
    work->beta = *gdn_row(head->beta, token);
    work->overlap = sum_of(overlap);
    work->value = gdn_row(head->value, token);
    work->output = head->output + token * head->output_stride + query * head->call->value_size;
    work->writes = query + 1 == head->queries;
}

TARGET static void run_step(const gdn_head *head, size_t token) {
    step work;
    for (size_t query = 0; query < head->queries; query++) {
        step_prepare(head, token, query, &work);
        for (size_t column = 0; column < head->call->value_size; column += STRIP_WIDTH)
            step_strip(head, &work, column);
    }
}

#endif
