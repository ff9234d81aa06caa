/* Streams a sound file through Silero VAD, and prints the chance of speech in each 32 ms frame.
 *
 *     voice_activity silero_vad.onnx SOUND.wav
 *
 * The session feeds the model's state back by itself, and everything runs on the calling thread.
 */
#include <rabbet/rabbet.h>

#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* At 16 kHz. The model sees each frame after the end of the one before. */
enum {
    FRAME = 512,
    OVERLAP = 64,
    MOST_CHANNELS = 8
};

static rabbet_error error;

static void check(rabbet_status status) {
    if (status != RABBET_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

/* Mixes the channels, and pads the last frame with silence. False at the end of the file. */
static bool read_frame(SNDFILE *sound, int channels, float *frame, int64_t size) {
    float samples[FRAME * MOST_CHANNELS];
    sf_count_t count = sf_readf_float(sound, samples, size);
    memset(frame, 0, (size_t)size * sizeof *frame);
    for (sf_count_t i = 0; i < count * channels; i++)
        frame[i / channels] += samples[i] / (float)channels;
    return count > 0;
}

static void stream(rabbet_session *session, SNDFILE *sound, const SF_INFO *format) {
    int64_t rate = format->samplerate;
    int64_t frame = FRAME * rate / 16000;
    int64_t overlap = OVERLAP * rate / 16000;
    float window[OVERLAP + FRAME] = {0};
    float chance;
    rabbet_tensor samples = {sizeof samples, RABBET_FLOAT32, window, sizeof window, 2, (int64_t[]){1, overlap + frame}};
    rabbet_tensor sample_rate = {sizeof sample_rate, RABBET_INT64, &rate, sizeof rate, 0, NULL};
    rabbet_tensor speech = {sizeof speech, RABBET_FLOAT32, &chance, sizeof chance, 2, (int64_t[]){1, 1}};
    check(rabbet_session_keep_state(session, NULL, &error));
    check(rabbet_session_set_input(session, "input", &samples, &error));
    check(rabbet_session_set_input(session, "sr", &sample_rate, &error));
    check(rabbet_session_set_output(session, "output", &speech, &error));

    for (int64_t start = 0; read_frame(sound, format->channels, window + overlap, frame); start += frame) {
        check(rabbet_session_run(session, &error));
        printf("%8.3f s  %.6f%s\n", (double)start / (double)rate, chance, chance > 0.5F ? "  speech" : "");
        memcpy(window, window + frame, (size_t)overlap * sizeof *window);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: voice_activity silero_vad.onnx SOUND.wav\n");
        return 2;
    }
    SF_INFO format = {0};
    SNDFILE *sound = sf_open(argv[2], SFM_READ, &format);
    if (!sound) {
        fprintf(stderr, "%s: %s\n", argv[2], sf_strerror(NULL));
        return 1;
    }
    if ((format.samplerate != 16000 && format.samplerate != 8000) || format.channels > MOST_CHANNELS) {
        fprintf(stderr, "%s has %d channels at %d Hz; this takes up to %d, at 8000 or 16000 Hz\n", argv[2],
                format.channels, format.samplerate, MOST_CHANNELS);
        sf_close(sound);
        return 1;
    }
    rabbet_context *context;
    rabbet_model *model;
    rabbet_session *session;
    rabbet_context_options settings = {.struct_size = sizeof settings, .threads = 1, .log = rabbet_log_to_stderr};
    check(rabbet_context_create(&settings, &context, &error));
    check(rabbet_model_open(context, argv[1], NULL, &model, &error));
    check(rabbet_session_create(model, &session, &error));
    stream(session, sound, &format);
    rabbet_session_release(session);
    rabbet_model_release(model);
    rabbet_context_release(context);
    sf_close(sound);
    return 0;
}
