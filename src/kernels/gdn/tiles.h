/*
 * Many tokens, a chunk at a time, as small matrix products over each panel of the state. The including file defines
 * TILE_ROWS and TILE_VECTORS: that many sums, one more row and a scalar must fit in registers.
 */
#ifndef RABBET_KERNELS_GDN_TILES_H
#define RABBET_KERNELS_GDN_TILES_H

#include "base/checked.h"
#include "kernels/gdn/chunk.h"
#include "kernels/gdn/lookahead.h"
#include "kernels/gdn/panel.h"

enum {
    PANEL_WIDTH = TILE_VECTORS * LANES,
    /* Spreads the fetching of the next chunk over the whole of this one, when heads are of 128. */
    ROWS_PER_FETCH = 1024 / PANEL_WIDTH,
};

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

TARGET static ALWAYS_INLINE void copy_tile(tile_row *target, tile_row *source, panel columns) {
    UNROLLED
    for (size_t place = 0; place < TILE_ROWS; place++) {
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++)
            target[place][index] = source[place][index];
    }
}

/** What a tile's keys or queries find in the state as it is before the tile's first token. */
TARGET static ALWAYS_INLINE void read_tile(panel columns, const gdn_head *head, const readers *weights, size_t first,
                                           tile_row *updates, lookahead *ahead, tile_row *found) {
    const size_t rows = head->call->key_size, stride = head->call->value_size;
    const float *state = head->state;
    tile_row sums[TILE_ROWS] = {0};
    for (size_t row = 0; row < rows;) {
        lookahead_advance(ahead);
        for (size_t end = size_min(rows, row + ROWS_PER_FETCH); row < end; row++) {
            tile_row elements;
            UNROLLED
            for (size_t index = 0; index < columns.vectors; index++)
                elements[index] = panel_load(columns, state + row * stride, index);
            add_weighted(sums, 0, TILE_ROWS, &weights->of_state[first][row], CHUNK_STRIDE, elements, columns);
        }
    }
    for (size_t token = 0; token < first; token++)
        add_weighted(sums, 0, TILE_ROWS, &weights->of_updates[first][token], CHUNK_TOKENS, updates[token], columns);
    copy_tile(found, sums, columns);
}

/*
 * Forward substitution: each token's update is seen by the keys after it, and by the
 * queries from it on. The others leave it out, rather than weight it by zero, so a NaN never reaches back in time.
 */
TARGET static ALWAYS_INLINE void solve_tile(panel columns, const gdn_head *head, const chunk *restrict work,
                                            size_t first, tile_row *recalled, tile_row *answers, tile_row *updates) {
    const size_t first_token = work->first_token + first, output_stride = head->output_stride;
    const gdn_rows values = head->value, betas = head->beta;
    float *output = head->output + first_token * output_stride + work->query * head->call->value_size;
    tile_row solved[TILE_ROWS];
    UNROLLED
    for (size_t place = 0; place < TILE_ROWS; place++) {
        const float *key_weights = &work->keys.of_updates[first + place][first];
        const float *query_weights = &work->queries.of_updates[first + place][first];
        const float *value = gdn_row(values, first_token + place), beta = *gdn_row(betas, first_token + place);
        UNROLLED
        for (size_t index = 0; index < columns.vectors; index++) {
            vector error = panel_load(columns, value, index) - recalled[place][index], answer = answers[place][index];
            UNROLLED
            for (size_t earlier = 0; earlier < place; earlier++) {
                error -= key_weights[earlier] * solved[earlier][index];
                answer += query_weights[earlier] * solved[earlier][index];
            }
            updates[first + place][index] = solved[place][index] = beta * error;
            answer += query_weights[place] * solved[place][index];
            panel_store(columns, output + place * output_stride, index, answer);
        }
    }
}

TARGET static ALWAYS_INLINE void write_tile(panel columns, float *state, size_t stride, const chunk *work, size_t first,
                                            size_t rows, tile_row *updates) {
    tile_row sums[TILE_ROWS];
    state += first * stride;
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

TARGET static ALWAYS_INLINE void write_tiles(panel columns, const gdn_head *head, const chunk *work,
                                             tile_row *updates) {
    const size_t rows = head->call->key_size, stride = head->call->value_size;
    float *state = head->state;
    size_t row = 0;
    for (; row + TILE_ROWS <= rows; row += TILE_ROWS)
        write_tile(columns, state, stride, work, row, TILE_ROWS, updates);
    for (; row < rows; row++)
        write_tile(columns, state, stride, work, row, 1, updates);
}

/* Each stage needs nearly every register. Compiled as one function, they push each other's sums out to memory. */
TARGET static NEVER_INLINE void read_stage(size_t column, const gdn_head *head, const readers *weights, size_t first,
                                           tile_row *updates, lookahead *ahead, tile_row *found) {
    ON_PANEL(read_tile, TILE_VECTORS, column, head, weights, first, updates, ahead, found);
}

TARGET static NEVER_INLINE void solve_stage(size_t column, const gdn_head *head, const chunk *restrict work,
                                            size_t first, tile_row *recalled, tile_row *answers, tile_row *updates) {
    ON_PANEL(solve_tile, TILE_VECTORS, column, head, work, first, recalled, answers, updates);
}

TARGET static NEVER_INLINE void write_stage(size_t column, const gdn_head *head, const chunk *work, tile_row *updates) {
    ON_PANEL(write_tiles, TILE_VECTORS, column, head, work, updates);
}

TARGET static void chunk_apply(const gdn_head *head, const chunk *work, lookahead *ahead) {
    tile_row recalled[TILE_ROWS], answers[TILE_ROWS], updates[CHUNK_TOKENS];
    for (size_t column = 0; column < head->call->value_size; column = panel_end(head, column, TILE_VECTORS)) {
        for (size_t first = 0; first < work->tokens; first += TILE_ROWS) {
            read_stage(column, head, &work->keys, first, updates, ahead, recalled);
            read_stage(column, head, &work->queries, first, updates, ahead, answers);
            solve_stage(column, head, work, first, recalled, answers, updates);
        }
        /* Only the last of a state's queries writes it. */
        if (work->query + 1 == head->queries)
            write_stage(column, head, work, updates);
    }
}

TARGET static void run_chunks(const gdn_head *head, size_t tokens) {
    lookahead ahead = lookahead_start(head);
    chunk work;
    memset(work.decayed_keys, 0, sizeof work.decayed_keys);
    memset(work.owed_decay, 0, sizeof work.owed_decay);
    for (work.first_token = 0; work.first_token < tokens; work.first_token += CHUNK_TOKENS) {
        work.tokens = size_min(CHUNK_TOKENS, tokens - work.first_token);
        size_t next = work.first_token + work.tokens;
        lookahead_aim(&ahead, next, size_min(next + CHUNK_TOKENS, head->tokens));
        for (work.query = 0; work.query < head->queries; work.query++) {
            chunk_prepare(head, &work);
            chunk_apply(head, &work, &ahead);
        }
    }
}

#endif
