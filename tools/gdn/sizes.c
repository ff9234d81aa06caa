/* What the sizes of a data folder's files say of it, and which file to blame when they conflict. */
#include "gdn/sizes.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

/* SIZE_MAX, which no file has, if it overflows. */
static size_t bytes_of(const gdn_sizes *sizes, gdn_part part) {
    gdn_shape shape = gdn_part_shape(sizes, part);
    size_t bytes;
    return shape_byte_size(RABBET_FLOAT32, 3, shape.sizes, &bytes) ? bytes : SIZE_MAX;
}

static gdn_sizes with_decay_kind(gdn_sizes sizes, const size_t *file_sizes) {
    sizes.decay_per_head = file_sizes[GDN_DECAY] == bytes_of(&sizes, GDN_BETA);
    return sizes;
}

static size_t count_fitting(const gdn_sizes *sizes, const size_t *file_sizes) {
    size_t count = 0;
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++)
        count += file_sizes[part] == bytes_of(sizes, part);
    return count;
}

/* The length that most files agree on, so that one short file does not put the blame on the others. */
static gdn_sizes with_likeliest_length(gdn_sizes sizes, const size_t *file_sizes) {
    sizes.tokens = 1;
    gdn_sizes best = with_decay_kind(sizes, file_sizes);
    for (gdn_part part = 0; part < GDN_STATE; part++) {
        gdn_sizes guess = sizes;
        guess.tokens = size_max(file_sizes[part] / bytes_of(&sizes, part), 1);
        guess = with_decay_kind(guess, file_sizes);
        if (part == 0 || count_fitting(&guess, file_sizes) > count_fitting(&best, file_sizes))
            best = guess;
    }
    return best;
}

/* Undamaged files settle every size: a query is head_size times a beta, and a state has heads x head_size^2. */
static bool solve_sizes(const size_t *file_sizes, gdn_sizes *out_sizes) {
    size_t head_size = file_sizes[GDN_BETA] ? file_sizes[GDN_QUERY] / file_sizes[GDN_BETA] : 0;
    size_t heads = head_size ? file_sizes[GDN_STATE] / sizeof(float) / head_size / head_size : 0;
    size_t tokens = heads ? file_sizes[GDN_BETA] / sizeof(float) / heads : 0;
    *out_sizes = with_decay_kind((gdn_sizes){.tokens = tokens, .heads = heads, .head_size = head_size}, file_sizes);
    return tokens && count_fitting(out_sizes, file_sizes) == GDN_PART_COUNT;
}

static rabbet_status blame(const gdn_folder *folder, const size_t *file_sizes, const gdn_sizes *sizes, gdn_part part,
                           rabbet_error *error) {
    char advice[256] = "";
    if (part == GDN_DECAY)
        text_append(advice, sizeof advice, ", or %zu with one decay for each head", bytes_of(sizes, GDN_BETA));
    gdn_sizes solved;
    if (solve_sizes(file_sizes, &solved))
        text_append(advice, sizeof advice, "; the files fit %zu tokens with --heads %zu --head-size %zu", solved.tokens,
                    solved.heads, solved.head_size);
    gdn_shape shape = gdn_part_shape(sizes, part);
    type_text type = type_format(RABBET_FLOAT32, 3, shape.sizes, NULL);
    if (bytes_of(sizes, part) == SIZE_MAX)
        return fail(error, RABBET_LIMIT_EXCEEDED, "no file could hold %s%s", type.text, advice);
    return fail(error, RABBET_CORRUPT_DATA, "'%s/%s.f32' has %zu bytes; expected %zu for %s%s", folder->path,
                gdn_part_names[part], file_sizes[part], bytes_of(sizes, part), type.text, advice);
}

rabbet_status gdn_sizes_of_files(const gdn_folder *folder, const size_t file_sizes[GDN_PART_COUNT],
                                 gdn_sizes *out_sizes, rabbet_error *error) {
    *out_sizes = folder->sizes.tokens ? with_decay_kind(folder->sizes, file_sizes)
                                      : with_likeliest_length(folder->sizes, file_sizes);
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++)
        if (file_sizes[part] != bytes_of(out_sizes, part))
            return blame(folder, file_sizes, out_sizes, part, error);
    return RABBET_OK;
}
