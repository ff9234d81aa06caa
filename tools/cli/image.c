/* An image, resized and laid out for an input. */
#include "cli/media.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "files/media.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/signature.h"

#include <limits.h>
#include <math.h>
#ifdef RABBET_HAVE_STB
#include <stb/stb_image.h>
#endif

enum {
    MOST_PIXELS = 1 << 28,
    IMAGENET_SIDE = 224
};

/** The share of the shorter side that ImageNet's usual crop keeps. */
#define IMAGENET_CROP 0.875

typedef struct picture {
    uint8_t *pixels;
    int64_t width, height;
    /** Some of it was transparent, and the input has no channel for that. */
    bool is_on_white;
} picture;

/* The input, as an image. */
typedef struct frame {
    int64_t width, height, channels;
    bool channels_last;
    bool is_bgr;
    /** Where the height, width and channels are in the port's shape. Grey images may have no axis of channels. */
    size_t height_axis, width_axis, channel_axis;
} frame;

static rabbet_status find_frame(const media_request *request, frame *out_frame, rabbet_error *error) {
    const rabbet_port *target = request->target;
    const char *layout = request->options->layout;
    size_t rank = target->rank;
    if (rank < 2 || rank > 5)
        return fail(error, RABBET_TENSOR_MISMATCH, "it is an image, but the model takes %s", port_format(target).text);
    if ((rank < 4 && port_is_named_for_features(target->name)) ||
        (rank == 2 && target->shape[0] == RABBET_DYNAMIC && target->shape[1] != RABBET_DYNAMIC))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "it is an image, but the model takes features, such as a spectrogram or an embedding: %s",
                    port_format(target).text);
    bool last =
        rank > 2 && (layout && !target->mean_count ? text_equal(layout, "nhwc") : port_has_channels_last(target));
    size_t channel_axis = rank == 2 ? SIZE_MAX : last ? rank - 1 : rank - 3;
    int64_t channels = rank == 2 ? 1 : target->shape[channel_axis];
    /* A dynamic first axis of three is a batch of grey images. */
    channels = channels != RABBET_DYNAMIC ? channels : channel_axis ? 3 : 1;
    *out_frame = (frame){target->shape[rank - 1 - last],
                         target->shape[rank - 2 - last],
                         channels,
                         last,
                         channels != 1 && (request->options->bgr || text_equal(target->channel_order, "bgr")),
                         rank - 2 - last,
                         rank - 1 - last,
                         channel_axis};
    bool is_flat = out_frame->width >= 0 && out_frame->width <= 1;
    if (is_flat || (out_frame->height >= 0 && out_frame->height <= 1) ||
        (channels != 1 && channels != 3 && channels != 4))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "it is an image, but the model takes %s, which is no grey, RGB or RGBA image%s",
                    port_format(target).text, layout ? " in that --layout" : "");
    return RABBET_OK;
}

/* Pixels are decoded with an alpha, which is the last of them. */
static int stored_channels(int64_t channels) {
    return channels == 1 ? 2 : 4;
}

/* What lies under a transparent pixel is arbitrary, and usually black, so it is shown as a viewer would. */
static void copy_pixel(const uint8_t *source, int64_t channels, uint8_t *target, picture *image) {
    unsigned alpha = channels == 4 ? UINT8_MAX : source[channels];
    image->is_on_white |= alpha != UINT8_MAX;
    for (int64_t channel = 0; channel < channels; channel++)
        target[channel] = (uint8_t)((source[channel] * alpha + UINT8_MAX / 2) / UINT8_MAX + UINT8_MAX - alpha);
}

/* Exif's orientations from 5 swap the axes. */
static void copy_upright(const picture *stored, unsigned orientation, int64_t channels, picture *upright) {
    bool swaps = orientation >= 5;
    bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
    bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    upright->width = swaps ? stored->height : stored->width;
    upright->height = swaps ? stored->width : stored->height;

    for (int64_t y = 0; y < upright->height; y++) {
        for (int64_t x = 0; x < upright->width; x++) {
            int64_t row = swaps ? x : y;
            int64_t column = swaps ? y : x;
            row = flips_rows ? stored->height - 1 - row : row;
            column = flips_columns ? stored->width - 1 - column : column;
            copy_pixel(stored->pixels + (row * stored->width + column) * stored_channels(channels), channels,
                       upright->pixels + (y * upright->width + x) * channels, upright);
        }
    }
}

static rabbet_status decode(const media_request *request, int channels, arena *memory, picture *out_picture,
                            rabbet_error *error) {
#ifndef RABBET_HAVE_STB
    (void)request, (void)channels, (void)memory, (void)out_picture, (void)stored_channels, (void)copy_upright;
    return fail(error, RABBET_UNSUPPORTED, "rabbet was built without images; install libstb-dev and build it again");
#else
    mapping file = request->file;
    int width = 0;
    int height = 0;
    /* stb reads others too, but takes them cut short, and gets some of their depths wrong. */
    if (!image_is_jpeg_or_png(file))
        return fail(error, RABBET_UNSUPPORTED, "the image is neither JPEG nor PNG; convert it to PNG");
    if (file.size > INT_MAX || (stbi_info_from_memory(file.bytes, (int)file.size, &width, &height, NULL) &&
                                (int64_t)width * height > MOST_PIXELS))
        return fail(error, RABBET_LIMIT_EXCEEDED, "the image is too large; the limit is %d pixels", MOST_PIXELS);
    uint8_t *pixels =
        stbi_load_from_memory(file.bytes, (int)file.size, &width, &height, NULL, stored_channels(channels));
    picture stored = {.pixels = pixels, .width = width, .height = height};
    if (!stored.pixels)
        return fail(error, RABBET_CORRUPT_DATA, "the image is damaged (%s)", stbi_failure_reason());
    out_picture->pixels = arena_array(memory, (size_t)width * (size_t)height, (size_t)channels);
    if (out_picture->pixels)
        copy_upright(&stored, image_orientation(file), channels, out_picture);
    stbi_image_free(stored.pixels);
    return out_picture->pixels ? RABBET_OK : fail_memory(error);
#endif
}

/*
 * Resizes [outer, from, inner] to [outer, to, inner] with a triangle filter that widens when it shrinks, as the
 * models were trained. stb's own aborts at some sizes, such as 36 to 28.
 */
static void resize_axis(const uint8_t *source, int64_t outer, int64_t from, int64_t to, int64_t inner,
                        uint8_t *target) {
    double step = (double)from / (double)to;
    double reach = fmax(step, 1);
    for (int64_t i = 0; i < outer * to * inner; i++) {
        const uint8_t *line = source + i / (to * inner) * from * inner + i % inner;
        double middle = ((double)(i / inner % to) + 0.5) * step - 0.5;
        double sum = 0;
        double total = 0;
        for (int64_t j = (int64_t)fmax(ceil(middle - reach), 0); j < from && (double)j < middle + reach; j++) {
            double weight = 1 - fabs((double)j - middle) / reach;
            sum += weight * line[j * inner];
            total += weight;
        }
        target[i] = (uint8_t)lround(sum / total);
    }
}

/* With `crops`, the result keeps the image's proportions, and is larger than the frame. */
static rabbet_status resize(const frame *wanted, bool crops, arena *memory, picture *image, rabbet_error *error) {
    double zoom = fmax((double)wanted->width / (double)image->width, (double)wanted->height / (double)image->height) /
                  IMAGENET_CROP;
    double width = crops ? floor((double)image->width * zoom + 1e-6) : (double)wanted->width;
    double height = crops ? floor((double)image->height * zoom + 1e-6) : (double)wanted->height;
    if (width * fmax(height, (double)image->height) > MOST_PIXELS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the resized image would pass the limit of %d pixels", MOST_PIXELS);
    picture resized = {.width = (int64_t)width, .height = (int64_t)height};
    if (resized.width == image->width && resized.height == image->height)
        return RABBET_OK;
    uint8_t *halfway = arena_array(memory, (size_t)(resized.width * image->height), (size_t)wanted->channels);
    resized.pixels = arena_array(memory, (size_t)(width * height), (size_t)wanted->channels);
    if (!halfway || !resized.pixels)
        return fail_memory(error);
    resize_axis(image->pixels, image->height, image->width, resized.width, wanted->channels, halfway);
    resize_axis(halfway, 1, image->height, resized.height, resized.width * wanted->channels, resized.pixels);
    *image = resized;
    return RABBET_OK;
}

/* An element is (pixel / range - mean) / std. */
typedef struct scaling {
    rabbet_dtype dtype;
    double range;
    number_list mean, std;
} scaling;

static double for_channel(number_list list, int64_t channel, double otherwise) {
    return list.count ? list.items[(size_t)channel % list.count] : otherwise;
}

/* Nobody takes 0.485 from a byte or divides one by 0.229, so such numbers are meant for pixels from 0 to 1. */
static double range_for(number_list mean, number_list std) {
    bool has_fraction = false;
    for (int64_t channel = 0; channel < 4; channel++)
        has_fraction |= fmod(for_channel(mean, channel, 0), 1) != 0 || fmod(for_channel(std, channel, 1), 1) != 0;
    return has_fraction && !numbers_pass_one(mean) && !numbers_pass_one(std) ? 255 : 1;
}

/* One sample feeds both models, so the numbers of both must be for the same pixels. */
static rabbet_status check_other_model(const flags *options, const scaling *values, rabbet_error *error) {
    if (!options->against_mean.count && !options->against_std.count)
        return RABBET_OK;
    double range = range_for(options->against_mean, options->against_std);
    if (range == values->range && values->dtype != RABBET_INT8)
        return RABBET_OK;
    return fail(
        error, RABBET_INVALID_ARGUMENT,
        "--against-mean and --against-std are for pixels from 0 to %g, so give this model's --mean and --std for "
        "those too%s",
        255 / range, range == 1 ? ": --std 255 if it takes 0 to 1, or --std 1 if it takes them as they are" : "");
}

/* The model's file says how to normalise them, and the session does that. */
static bool gives_pixels(const media_request *request) {
    const rabbet_port *target = request->target;
    return target->mean_count && target->dtype != RABBET_UINT8 && !request->options->mean.count &&
           !request->options->std.count;
}

static rabbet_status choose_scaling(const media_request *request, int64_t channels, scaling *out_scaling,
                                    rabbet_error *error) {
    static double half_range[] = {128};
    const flags *options = request->options;
    const rabbet_port *target = request->target;
    bool is_bytes = dtype_is_exact(target->dtype);
    if (gives_pixels(request)) {
        *out_scaling = (scaling){RABBET_UINT8, .range = 1};
        return RABBET_OK;
    }
    if (!options->mean.count && !options->std.count && port_of_info(target)->hides_mean)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "an encrypted model does not show its mean and std; give '--option frames=%s' to have its runtime "
                    "apply them, or give --mean and --std",
                    target->name);
    if (!options->mean.count && !options->std.count) {
        *out_scaling = is_bytes ? (scaling){target->dtype, 1, .mean = {half_range, target->dtype == RABBET_INT8}}
                                : (scaling){RABBET_FLOAT32, .range = 255};
        return RABBET_OK;
    }
    *out_scaling = (scaling){RABBET_FLOAT32, range_for(options->mean, options->std), options->mean, options->std};
    if (is_bytes && !target->channel_count && !request->keeps_types)
        return fail(error, RABBET_TENSOR_MISMATCH, "the model takes bytes that have no scale, so no mean or std fits");
    if ((options->mean.count > 1 && options->mean.count != (size_t)channels) ||
        (options->std.count > 1 && options->std.count != (size_t)channels))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the model takes %d channel%s, so a mean or a std needs 1 value or that many", (int)channels,
                    channels == 1 ? "" : "s");
    return RABBET_OK;
}

/* Takes the middle of the image. A batch of fixed size gets it in every place. */
static void fill(const frame *wanted, const picture *image, const scaling *values, rabbet_tensor *tensor) {
    int64_t area = wanted->width * wanted->height;
    int64_t top = lrint((double)(image->height - wanted->height) / 2);
    int64_t left = lrint((double)(image->width - wanted->width) / 2);
    for (int64_t i = 0, count = (int64_t)tensor_element_count(tensor); i < count; i++) {
        int64_t channel = (wanted->channels_last ? i : i / area) % wanted->channels;
        int64_t place = (wanted->channels_last ? i / wanted->channels : i) % area;
        int64_t pixel = (top + place / wanted->width) * image->width + left + place % wanted->width;
        int64_t stored = wanted->is_bgr && channel < 3 ? 2 - channel : channel;
        double value = image->pixels[pixel * wanted->channels + stored] / values->range;
        value = (value - for_channel(values->mean, channel, 0)) / for_channel(values->std, channel, 1);
        element_store(tensor->dtype, tensor->data, (size_t)i, number_from_real(value));
    }
}

static void append_numbers(char *text, size_t capacity, const char *before, number_list list) {
    for (size_t i = 0; i < list.count; i++)
        text_append(text, capacity, "%s%s%g", i ? ", " : before, !i && list.count > 1 ? "[" : "", list.items[i]);
    if (list.count > 1)
        text_append(text, capacity, "]");
}

static void tell(const media_request *request, const picture *original, const picture *resized, const frame *wanted,
                 const scaling *values) {
    char text[512] = "";
    text_append(text, sizeof text, "%dx%d", (int)original->width, (int)original->height);
    if (image_orientation(request->file) != 1)
        text_append(text, sizeof text, " once upright");
    if (original->is_on_white)
        text_append(text, sizeof text, " on white");
    if (resized->pixels != original->pixels)
        text_append(text, sizeof text, ", resized to %dx%d", (int)resized->width, (int)resized->height);
    if (resized->width != wanted->width || resized->height != wanted->height)
        text_append(text, sizeof text, ", cropped to %dx%d", (int)wanted->width, (int)wanted->height);
    text_append(text, sizeof text, "; %s in %s, from 0 to %g",
                wanted->channels == 1   ? "grey"
                : wanted->is_bgr        ? "BGR"
                : wanted->channels == 3 ? "RGB"
                                        : "RGBA",
                wanted->channels_last ? "NHWC" : "NCHW", 255 / values->range);
    bool has_both = values->mean.count && values->std.count;
    if (values->mean.count || values->std.count)
        text_append(text, sizeof text, ", then %s", has_both ? "(x" : "x");
    append_numbers(text, sizeof text, " - ", values->mean);
    append_numbers(text, sizeof text, has_both ? ") / " : " / ", values->std);
    bool is_default = !request->options->mean.count && !request->options->std.count && values->range != 1;
    say_once("input '%s': %s is %s%s", request->target->name, request->path, text,
             is_default ? "; for other values give --mean and --std, or --preprocess imagenet" : "");
}

static rabbet_status convert(const media_request *request, arena *memory, rabbet_tensor **out_tensor,
                             rabbet_error *error) {
    frame wanted;
    scaling values;
    picture original = {0};
    bool crops = request->options->preprocesses_as_imagenet;
    TRY(find_frame(request, &wanted, error));
    TRY(choose_scaling(request, wanted.channels, &values, error));
    TRY(check_other_model(request->options, &values, error));
    TRY(decode(request, (int)wanted.channels, memory, &original, error));
    wanted.width = wanted.width != RABBET_DYNAMIC ? wanted.width : crops ? IMAGENET_SIDE : original.width;
    wanted.height = wanted.height != RABBET_DYNAMIC ? wanted.height : crops ? IMAGENET_SIDE : original.height;
    picture resized = original;
    TRY(resize(&wanted, crops, memory, &resized, error));
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = port_sample_shape(request->target, 1, shape);
    if (gives_pixels(request))
        wanted = (frame){wanted.width, wanted.height, wanted.channels, true, wanted.is_bgr, 1, 2, 3};
    shape[wanted.height_axis] = wanted.height;
    shape[wanted.width_axis] = wanted.width;
    if (wanted.channel_axis < rank)
        shape[wanted.channel_axis] = wanted.channels;
    TRY(tensor_create(values.dtype, rank, shape, out_tensor, error));
    fill(&wanted, &resized, request->keeps_types ? &(scaling){.range = values.range} : &values, *out_tensor);
    tell(request, &original, &resized, &wanted, &values);
    return RABBET_OK;
}

rabbet_status image_read(const media_request *request, rabbet_tensor **out_tensor, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = convert(request, &memory, out_tensor, error);
    arena_free(&memory);
    return status;
}
