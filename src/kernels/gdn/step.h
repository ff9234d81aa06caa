/*
 * One token, in two passes over each panel of the state: one reads it for the key and the query, and one writes it.
 * The including file defines STEP_VECTORS, a panel's width: twice that many sums must fit in registers.
 */
#ifndef RABBET_KERNELS_GDN_STEP_H
#define RABBET_KERNELS_GDN_STEP_H

#include "kernels/gdn/panel.h"
#include "kernels/gdn/token.h"
#include "kernels/prefetch.h"

typedef struct step {
    _Alignas(CACHE_LINE) float query[GDN_MAX_KEY_SIZE];
    float key[GDN_MAX_KEY_SIZE], decay[GDN_MAX_KEY_SIZE];
    float beta, overlap;
    const float *value;
    float *output;
    /** Only the last of a state's queries writes it. */
    bool writes;
} step;

TARGET static ALWAYS_INLINE void step_write(const gdn_head *head, const step *work, panel columns,
                                            const vector *update) {
    size_t stride = head->call->value_size;
    float *state = head->state;
    /* Backwards, since the rows that were read last are the ones still in the nearest cache. */
    for (size_t row = head->call->key_size; row-- > 0;) {
        float decay = work->decay[row], key = work->key[row], *elements = state + row * stride;
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            panel_store(columns, elements, index, panel_load(columns, elements, index) * decay + key * update[index]);
    }
}

TARGET static ALWAYS_INLINE void step_panel(panel columns, const gdn_head *head, const step *work) {
    vector recalled[STEP_VECTORS] = {0}, answer[STEP_VECTORS] = {0}, update[STEP_VECTORS];
    for (size_t row = 0; row < head->call->key_size; row++) {
        float key = work->key[row] * work->decay[row], query = work->query[row];
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++) {
            vector elements = panel_load(columns, head->state + row * head->call->value_size, index);
            recalled[index] += key * elements;
            answer[index] += query * elements;
        }
    }
    UNROLLED
    for (size_t index = 0; index < columns.vectors; index++) {
        update[index] = work->beta * (panel_load(columns, work->value, index) - recalled[index]);
        panel_store(columns, work->output, index, answer[index] + work->overlap * update[index]);
    }
    if (work->writes)
        step_write(head, work, columns, update);
}

TARGET static void step_prepare(const gdn_head *head, size_t token, size_t query, step *work) {
    token_view view = view_token(head, token, query);
    for (size_t channel = 0; channel < view.key_size; channel += LANES) {
        channels next = load_channels(&view, channel);
        store(work->query + channel, next.query * next.decay);
        store(work->key + channel, next.key);
        store(work->decay + channel, next.decay);
    }
    work->beta = *gdn_row(head->beta, token);
    work->overlap = view.overlap;
    work->value = gdn_row(head->value, token);
    work->output = head->output + token * head->output_stride + query * head->call->value_size;
    work->writes = query + 1 == head->queries;
}

TARGET static void run_step(const gdn_head *head, size_t token) {
    step work;
    for (size_t query = 0; query < head->queries; query++) {
        step_prepare(head, token, query, &work);
        for (size_t column = 0; column < head->call->value_size; column = panel_end(head, column, STEP_VECTORS))
            ON_PANEL(step_panel, STEP_VECTORS, column, head, &work);
    }
}

#endif
