/*
 * Many tokens, a chunk at a time, as small matrix products over each panel of the state. The including file defines
 * TILE_ROWS and TILE_VECTORS: that many sums, one more row and a scalar must fit in registers.
 */
#ifndef RABBET_KERNELS_GDN_TILES_H
#define RABBET_KERNELS_GDN_TILES_H

#include "base/checked.h"
#include "kernels/gdn/chunk.h"
#include "kernels/gdn/panel.h"

typedef vector tile_row[TILE_VECTORS];

/** Adds `row`, times a weight each, to the rows of `sums` from `first` up to `end`. */
TARGET static ALWAYS_INLINE void add_weighted(tile_row *sums, size_t first, size_t end, const float *weights,
                                              size_t weight_stride, const vector *row, panel columns) {
    UNROLLED
    for (size_t place = 0; place < TILE_ROWS; place++) {
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            if (place >= first && place < end)
                sums[place][index] += weights[place * weight_stride] * row[index];
    }
}

/** What a tile's keys or queries find in the state as it is before the tile's first token. */
TARGET static ALWAYS_INLINE void read_tile(const gdn_head *head, const readers *weights, size_t first, panel columns,
                                           tile_row *updates, tile_row *sums) {
    for (size_t row = 0; row < head->call->key_size; row++) {
        tile_row elements;
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            elements[index] = panel_load(columns, head->state + row * head->call->value_size, index);
        add_weighted(sums, 0, TILE_ROWS, &weights->of_state[first][row], CHUNK_STRIDE, elements, columns);
    }
    for (size_t token = 0; token < first; token++)
        add_weighted(sums, 0, TILE_ROWS, &weights->of_updates[first][token], CHUNK_TOKENS, updates[token], columns);
}

/* Forward substitution: each token's update is seen by the keys after it. */
TARGET static ALWAYS_INLINE void solve_updates(const gdn_head *head, const chunk *work, size_t first, panel columns,
                                               tile_row *updates) {
    tile_row sums[TILE_ROWS] = {0};
    read_tile(head, &work->keys, first, columns, updates, sums);
    UNROLLED
    for (size_t place = 0; place < TILE_ROWS; place++) {
        size_t token = first + place;
        const float *value = gdn_row(head->value, work->first_token + token);
        float beta = *gdn_row(head->beta, work->first_token + token);
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            updates[token][index] = beta * (panel_load(columns, value, index) - sums[place][index]);
        add_weighted(sums, place + 1, TILE_ROWS, &work->keys.of_updates[first][token], CHUNK_TOKENS, updates[token],
                     columns);
    }
}

/* Later updates are left out, rather than weighted by zero, so that a NaN never reaches back in time. */
TARGET static ALWAYS_INLINE void write_outputs(const gdn_head *head, const chunk *work, size_t first, panel columns,
                                               tile_row *updates) {
    tile_row sums[TILE_ROWS] = {0};
    read_tile(head, &work->queries, first, columns, updates, sums);
    float *output = head->output + (work->first_token + first) * head->output_stride;
    output += work->query * head->call->value_size;
    UNROLLED
    for (size_t place = 0; place < TILE_ROWS; place++) {
        size_t token = first + place;
        add_weighted(sums, place, TILE_ROWS, &work->queries.of_updates[first][token], CHUNK_TOKENS, updates[token],
                     columns);
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            panel_store(columns, output + place * head->output_stride, index, sums[place][index]);
    }
}

TARGET static ALWAYS_INLINE void write_state_rows(const gdn_head *head, const chunk *work, size_t first, size_t rows,
                                                  panel columns, tile_row *updates) {
    size_t stride = head->call->value_size;
    float *state = head->state + first * stride;
    tile_row sums[TILE_ROWS];
    UNROLLED
    for (size_t place = 0; place < rows; place++) {
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            sums[place][index] = work->decay[first + place] * panel_load(columns, state + place * stride, index);
    }
    for (size_t token = 0; token < work->tokens; token++)
        add_weighted(sums, 0, rows, &work->decayed_keys[token][first], 1, updates[token], columns);
    UNROLLED
    for (size_t place = 0; place < rows; place++) {
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            panel_store(columns, state + place * stride, index, sums[place][index]);
    }
}

TARGET static ALWAYS_INLINE void chunk_panel(const gdn_head *head, const chunk *work, panel columns) {
    tile_row updates[CHUNK_TOKENS];
    for (size_t first = 0; first < work->tokens; first += TILE_ROWS) {
        solve_updates(head, work, first, columns, updates);
        write_outputs(head, work, first, columns, updates);
    }
    /* Only the last of a state's queries writes it. */
    if (work->query + 1 < head->queries)
        return;
    size_t row = 0;
    for (; row + TILE_ROWS <= head->call->key_size; row += TILE_ROWS)
        write_state_rows(head, work, row, TILE_ROWS, columns, updates);
    for (; row < head->call->key_size; row++)
        write_state_rows(head, work, row, 1, columns, updates);
}

TARGET static void chunk_apply(const gdn_head *head, const chunk *work) {
    const size_t width = head->call->value_size, panel_width = (size_t)TILE_VECTORS * LANES;
    size_t column = 0;
    for (; column + panel_width <= width; column += panel_width)
        chunk_panel(head, work, (panel){column, TILE_VECTORS, LANES});
    for (; column < width; column += LANES)
        chunk_panel(head, work, (panel){column, 1, width - column});
}

TARGET static void run_chunks(const gdn_head *head, size_t tokens) {
    chunk work;
    memset(work.decayed_keys, 0, sizeof work.decayed_keys);
    for (work.first_token = 0; work.first_token < tokens; work.first_token += CHUNK_TOKENS) {
        work.tokens = size_min(CHUNK_TOKENS, tokens - work.first_token);
        for (work.query = 0; work.query < head->queries; work.query++) {
            chunk_prepare(head, &work);
            chunk_apply(head, &work);
        }
    }
}

#endif
