/* Times one decoder, in a process of its own.
 *
 *     SUBJECT FOLDER THREADS MAX_LENGTH [EXTRA...]
 *
 * It answers the line "prefill N" with the time of a new prompt of N tokens, and "decode N" with the median time of N
 * more steps. Each answer lists the tokens that were chosen.
 */
#include "decode.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TOKENS = 8192
};

static int32_t tokens[MOST_TOKENS];
static double times[MOST_TOKENS];

static size_t prefill(size_t count) {
    /* The same made-up prompt for every subject, clear of the special tokens. */
    uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        tokens[i] = (int32_t)(200 + (state >> 16) % 8000);
    }
    uint64_t start = clock_ns();
    tokens[0] = decoder_prefill(tokens, count);
    times[0] = ns_to_ms(clock_ns() - start);
    return 1;
}

static size_t decode(size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t start = clock_ns();
        tokens[i] = decoder_step();
        times[i] = ns_to_ms(clock_ns() - start);
    }
    return count;
}

int main(int argc, char **argv) {
    if (argc < 4)
        subject_fail("usage: SUBJECT FOLDER THREADS MAX_LENGTH [EXTRA...]");
    int threads = (int)strtol(argv[2], NULL, 10);
    decoder_start(threads, argv + 4);
    uint64_t start = clock_ns();
    decoder_open(argv[1], threads, (int)strtol(argv[3], NULL, 10), argv + 4);
    printf("{\"open_ms\": %f}\n", ns_to_ms(clock_ns() - start));
    char line[64];
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        size_t count = strtoul(line + strcspn(line, " "), NULL, 10);
        if (count < 1 || count > MOST_TOKENS)
            subject_fail("expected prefill N or decode N");
        count = line[0] == 'p' ? prefill(count) : decode(count);
        printf("{\"ms\": %f, \"peak_mb\": %f, \"private_mb\": %f, \"tokens\": [", sort_for_median(times, count),
               memory_mb("VmHWM:"), memory_mb("RssAnon:"));
        for (size_t i = 0; i < count; i++)
            printf("%s%d", i ? ", " : "", tokens[i]);
        puts("]}");
    }
    return 0;
}
