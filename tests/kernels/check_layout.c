/* Every layout variant, plain C included, puts each element where the index formula says. */
#include "check.h"

#include "base/checked.h"
#include "kernels/layout/variants.h"

#include <stdio.h>
#include <string.h>

static const uint32_t padding = 0x04030281;

static size_t offset_of(const layout_shape *shape, layout form, size_t image, size_t channel, size_t pixel) {
    size_t row = (image * form.blocks + channel / form.lanes) * shape->height + pixel / shape->width;
    size_t row_stride = form.row_stride ? form.row_stride : shape->width;
    return ((row * row_stride + pixel % shape->width) * form.lanes + channel % form.lanes) * shape->element_size;
}

/* The last row has no gap after it, so that touching one faults. */
static size_t size_of(const layout_shape *shape, layout form) {
    size_t lanes = form.blocks * form.lanes, pixels = shape->height * shape->width;
    if (shape->images * lanes * pixels == 0)
        return 0;
    return offset_of(shape, form, shape->images - 1, lanes - 1, pixels - 1) + shape->element_size;
}

static void define_copy(const layout_shape *shape, layout from, const uint8_t *source, layout to, uint8_t *target) {
    for (size_t image = 0; image < shape->images; image++) {
        for (size_t channel = 0; channel < to.blocks * to.lanes; channel++) {
            for (size_t pixel = 0; pixel < shape->height * shape->width; pixel++) {
                const void *element = &padding;
                if (channel < shape->channels)
                    element = source + offset_of(shape, from, image, channel, pixel);
                memcpy(target + offset_of(shape, to, image, channel, pixel), element, shape->element_size);
            }
        }
    }
}

static bool copies(const layout_variant *variant, const layout_shape *shape, layout from, layout to) {
    placement where = check_random() % PLACEMENT_COUNT;
    fenced source = fenced_create(NULL, size_of(shape, from), where);
    fenced target = fenced_create(NULL, size_of(shape, to), where);
    fenced expected = fenced_create(NULL, target.size, where);
    check_fill_randomly(source.bytes, source.size);
    define_copy(shape, from, source.bytes, to, expected.bytes);
    layout_copy_with(variant, shape, from, source.bytes, to, target.bytes, padding);
    bool passed = check_same(target.bytes, expected.bytes, target.size, shape->element_size);
    passed &= fenced_release(&source);
    passed &= fenced_release(&target);
    passed &= fenced_release(&expected);
    if (!passed)
        printf("copying [%zu, %zu, %zu, %zu] of %zu bytes from %zu lanes to %zu\n", shape->images, shape->channels,
               shape->height, shape->width, shape->element_size, from.lanes, to.lanes);
    return passed;
}

static bool copies_both_ways(const layout_variant *variant, layout_shape shape, layout first, layout second) {
    for (shape.element_size = 1; shape.element_size <= 4; shape.element_size *= 2)
        if (!copies(variant, &shape, first, second) || !copies(variant, &shape, second, first))
            return false;
    return true;
}

static bool transposes(const layout_variant *variant, size_t channels, size_t width) {
    layout_shape shape = {.images = 1, .channels = channels, .height = 1, .width = width};
    return copies_both_ways(variant, shape, layout_nchw(channels, 0), layout_nhwc(channels, 0));
}

static bool test_every_width_transposes(const layout_variant *variant) {
    static const size_t channel_counts[] = {2, 3, 4, 8, 17};
    for (size_t index = 0; index < COUNT_OF(channel_counts); index++)
        for (size_t width = 0; width <= (channel_counts[index] == 3 ? 129 : 65); width++)
            if (!transposes(variant, channel_counts[index], width))
                return false;
    return true;
}

static bool test_every_channel_count_transposes(const layout_variant *variant) {
    for (size_t channels = 0; channels <= 49; channels++)
        if (!transposes(variant, channels, 70))
            return false;
    return true;
}

static bool test_long_rows_are_copied_whole(const layout_variant *variant) {
    layout_shape shape = {.images = 1, .channels = 21, .height = 33, .width = 79};
    return transposes(variant, 3, 12001) && transposes(variant, 130, 385) &&
           copies_both_ways(variant, shape, layout_nhwc(21, 0), layout_nc1hwc2(2, 16, 0));
}

/* NCHW, NHWC, or blocks of any size with up to one to spare; half of them with gaps between the rows. */
static layout random_layout(const layout_shape *shape) {
    static const size_t lane_counts[] = {1, 2, 3, 4, 5, 8, 8, 16, 16, 32};
    size_t row_stride = check_random() % 2 ? shape->width + check_random() % 9 : 0;
    size_t lanes = lane_counts[check_random() % COUNT_OF(lane_counts)];
    switch (check_random() % 4) {
    case 0:
        return layout_nchw(shape->channels, row_stride);
    case 1:
        return layout_nhwc(shape->channels, row_stride);
    default:
        return layout_nc1hwc2((shape->channels + lanes - 1) / lanes + check_random() % 2, lanes, row_stride);
    }
}

static bool test_any_two_layouts_pad_lanes_and_spare_row_gaps(const layout_variant *variant) {
    for (size_t trial = 0; trial < 150; trial++) {
        layout_shape shape = {.images = 1 + trial % 2, .channels = 1 + trial % 37, .height = 1 + trial % 3};
        shape.width = 1 + check_random() % 70;
        layout first = random_layout(&shape);
        if (!copies_both_ways(variant, shape, first, random_layout(&shape)))
            return false;
    }
    return true;
}

static bool test_dispatch_gives_a_known_answer(void) {
    layout_shape shape = {.images = 1, .channels = 3, .height = 2, .width = 1, .element_size = 1};
    char target[] = "................";
    layout_copy(&shape, layout_nchw(3, 0), "rRgGbB", layout_nc1hwc2(2, 2, 2), target, '0');
    return check_same(target, "rg..RG..b0..B0..", sizeof target, 1);
}

static const struct {
    const char *name;
    bool (*run)(const layout_variant *variant);
} tests[] = {
    {NAMED(test_every_width_transposes)},
    {NAMED(test_every_channel_count_transposes)},
    {NAMED(test_long_rows_are_copied_whole)},
    {NAMED(test_any_two_layouts_pad_lanes_and_spare_row_gaps)},
};

int main(void) {
    for (const layout_variant *const *variant = layout_variants; *variant; variant++)
        for (size_t index = 0; index < COUNT_OF(tests); index++)
            if (check_can_run((*variant)->isa, tests[index].name))
                check_record((*variant)->isa, tests[index].name, tests[index].run(*variant));
    check_record(ISA_PLAIN, "test_dispatch_gives_a_known_answer", test_dispatch_gives_a_known_answer());
    return check_finish();
}
