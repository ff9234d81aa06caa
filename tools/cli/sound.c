/* Sound files as waveforms, in and out. */
#include "cli/media.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "files/media.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/signature.h"

#include <math.h>
#include <string.h>
#ifdef RABBET_HAVE_SNDFILE
#include <sndfile.h>
#endif

enum {
    MOST_SAMPLES = 1 << 30,
    /** 10 ms at 16 kHz. A shorter axis of fixed size is one of features. */
    SHORTEST_FRAME = 160,
    /** Of the resampling filter, on each side. */
    ZERO_CROSSINGS = 16
};

/* Channels are interleaved. */
typedef struct recording {
    float *samples;
    int64_t length;
    int channels;
    int rate;
} recording;

/* A waveform is one long axis. Beside it there may be a batch, and one or two channels. */
static rabbet_status find_time_axis(const rabbet_port *target, size_t *out_axis, rabbet_error *error) {
    size_t long_axes = 0;
    for (size_t axis = 0; target->rank != RABBET_UNKNOWN_RANK && axis < target->rank; axis++) {
        int64_t size = target->shape[axis];
        bool is_channels = target->symbols[axis] && strcasestr(target->symbols[axis], "channel");
        if (size > 2 || (size == RABBET_DYNAMIC && !is_channels && (axis > 0 || target->rank == 1))) {
            long_axes++;
            *out_axis = axis;
        }
    }
    if (!long_axes && target->rank == 2 && target->shape[0] == RABBET_DYNAMIC) {
        long_axes++;
        *out_axis = 0;
    }
    bool is_short =
        long_axes && target->shape[*out_axis] != RABBET_DYNAMIC && target->shape[*out_axis] < SHORTEST_FRAME;
    if (long_axes > 1 || is_short || port_is_named_for_features(target->name))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "it is a sound, but the model takes %s, such as a spectrogram, not a waveform; compute that with "
                    "the model's feature extractor, and give it as .npy",
                    port_format(target).text);
    if (!long_axes || (dtype_is_exact(target->dtype) && target->dtype != RABBET_INT16 && !target->channel_count))
        return fail(error, RABBET_TENSOR_MISMATCH, "it is a sound, but the model takes %s, which is no waveform",
                    port_format(target).text);
    return RABBET_OK;
}

#ifdef RABBET_HAVE_SNDFILE
static rabbet_status decode(const char *path, arena *memory, recording *out_sound, rabbet_error *error) {
    SF_INFO facts = {0};
    SNDFILE *file = sf_open(path, SFM_READ, &facts);
    if (!file)
        return fail(error, RABBET_CORRUPT_DATA, "the sound cannot be read: %s", sf_strerror(NULL));
    bool fits = facts.frames <= MOST_SAMPLES / facts.channels;
    float *samples =
        fits ? arena_array(memory, (size_t)facts.frames * (size_t)facts.channels + 1, sizeof *samples) : NULL;
    *out_sound = (recording){samples, samples ? sf_readf_float(file, samples, facts.frames) : 0, facts.channels,
                             facts.samplerate};
    int problem = sf_error(file);
    sf_close(file);
    if (!fits)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the sound has more than the limit of %d samples", MOST_SAMPLES);
    if (!samples)
        return fail_memory(error);
    if (problem || !out_sound->length)
        return fail(error, RABBET_CORRUPT_DATA, "the sound is %s", problem ? "damaged or cut short" : "empty");
    return RABBET_OK;
}

static rabbet_status encode(const char *path, const float *values, size_t count, uint64_t rate, rabbet_error *error) {
    SF_INFO facts = {.samplerate = (int)rate, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
    SNDFILE *file = sf_open(path, SFM_WRITE, &facts);
    if (!file)
        return fail(error, RABBET_SYSTEM_ERROR, "cannot write '%s': %s", path, sf_strerror(NULL));
    sf_command(file, SFC_SET_CLIPPING, NULL, SF_TRUE);
    bool is_whole = sf_write_float(file, values, (sf_count_t)count) == (sf_count_t)count;
    return sf_close(file) == 0 && is_whole ? RABBET_OK : fail_system(error, "cannot write '%s'", path);
}
#else
static rabbet_status lack_library(rabbet_error *error) {
    return fail(error, RABBET_UNSUPPORTED,
                "rabbet was built without sounds; install libsndfile1-dev and build it again");
}

#define decode(path, memory, out_sound, error) ((void)(memory), lack_library(error))
#define encode(path, values, count, rate, error) ((void)(path), (void)(rate), lack_library(error))
#endif

/* A channel that the sound lacks, such as -1, is the mean of those that it has. */
static double sample_at(const recording *sound, int64_t index, int64_t channel) {
    const float *frame = sound->samples + index * sound->channels;
    if (channel >= 0 && channel < sound->channels)
        return frame[channel];
    double sum = 0;
    for (int i = 0; i < sound->channels; i++)
        sum += frame[i];
    return sum / sound->channels;
}

/* A windowed sinc, which cuts off at the lower rate's limit. */
static double resample_at(const recording *sound, double position, double cutoff, int64_t channel) {
    double reach = ZERO_CROSSINGS / cutoff;
    double sum = 0;
    for (int64_t i = (int64_t)fmax(ceil(position - reach), 0); i < sound->length && (double)i <= position + reach;
         i++) {
        double angle = M_PI * ((double)i - position) * cutoff;
        double window = 0.5 + 0.5 * cos(angle / ZERO_CROSSINGS);
        sum += sample_at(sound, i, channel) * window * (angle == 0 ? 1 : sin(angle) / angle);
    }
    return sum * cutoff;
}

/* The last axis of size 2 is stereo; any other is a batch, which gets the sound in every place. */
static void fill(const recording *sound, double step, int64_t length, size_t time_axis, rabbet_tensor *tensor) {
    int64_t time_stride = 1;
    int64_t channel_stride = 0;
    int64_t count = 1;
    for (size_t axis = tensor->rank; axis-- > 0; count *= tensor->shape[axis]) {
        time_stride = axis == time_axis ? count : time_stride;
        channel_stride = !channel_stride && axis != time_axis && tensor->shape[axis] == 2 ? count : channel_stride;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t time = i / time_stride % tensor->shape[time_axis];
        int64_t channel = channel_stride && sound->channels == 2 ? i / channel_stride % 2 : -1;
        double value = time >= length ? 0
                       : step == 1    ? sample_at(sound, time, channel)
                                      : resample_at(sound, (double)time * step, fmin(1 / step, 1), channel);
        value = tensor->dtype == RABBET_INT16 ? fmin(fmax(rint(value * 32768), INT16_MIN), INT16_MAX) : value;
        element_store(tensor->dtype, tensor->data, (size_t)i, number_from_real(value));
    }
}

static rabbet_status convert(const media_request *request, arena *memory, rabbet_tensor **out_tensor,
                             rabbet_error *error) {
    const rabbet_port *target = request->target;
    uint64_t *rate = &request->options->sample_rate;
    size_t axis = 0;
    recording sound;
    TRY(find_time_axis(target, &axis, error));
    TRY(decode(request->path, memory, &sound, error));
    char text[256] = "";
    if (!*rate)
        text_append(text, sizeof text, "; if the model wants another rate, give --sample-rate");
    *rate = *rate ? *rate : (uint64_t)sound.rate;
    double step = sound.rate / (double)*rate;
    if ((double)sound.length / step > MOST_SAMPLES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the resampled sound would pass the limit of %d samples",
                    MOST_SAMPLES);
    int64_t length = (int64_t)ceil((double)sound.length / step);
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = port_sample_shape(target, 1, shape);
    shape[axis] = target->shape[axis] == RABBET_DYNAMIC ? length : shape[axis];
    TRY(tensor_create(target->dtype == RABBET_INT16 ? RABBET_INT16 : RABBET_FLOAT32, rank, shape, out_tensor, error));
    fill(&sound, step, length, axis, *out_tensor);
    say_once("input '%s': %s is %.2f s at %d Hz in %d channel%s; taken as %s at %d Hz%s%s", target->name, request->path,
             (double)sound.length / sound.rate, sound.rate, sound.channels, sound.channels == 1 ? "" : "s",
             tensor_format(*out_tensor).text, (int)*rate,
             shape[axis] < length   ? ", cut short"
             : shape[axis] > length ? ", padded with silence"
                                    : "",
             text);
    return RABBET_OK;
}

rabbet_status sound_read(const media_request *request, rabbet_tensor **out_tensor, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = convert(request, &memory, out_tensor, error);
    arena_free(&memory);
    return status;
}

rabbet_status sound_write(const char *path, const rabbet_tensor *samples, uint64_t rate, rabbet_error *error) {
    size_t count = tensor_element_count(samples);
    const float *values = samples->data;
    size_t clipped = 0;
    bool is_one_axis = false;
    for (size_t axis = 0; axis < samples->rank; axis++)
        is_one_axis |= (size_t)samples->shape[axis] == count;
    if (!is_one_axis)
        return fail(error, RABBET_TENSOR_MISMATCH, "it is %s, not one channel of sound", tensor_format(samples).text);
    for (size_t i = 0; i < count; i++)
        clipped += !(fabsf(values[i]) <= 1);
    if (clipped)
        say("warning: %zu of %zu samples are not between -1 and 1, and are clipped", clipped, count);
    return encode(path, values, count, rate, error);
}
