/* Times choosing a token among 151,936 with top-p, and decoding it: sampling TOKENIZER.
 *
 * It answers each line with the mean time of some hundred tokens. The chances follow Zipf's law in a shuffled order,
 * which has a heavier tail than a model's logits and so leaves few blocks to skip.
 */
#include "measure.h"

#include "base/clock.h"
#include "base/random.h"
#include "generate/sampler.h"
#include "rabbet/tokenizer.h"

#include <stdio.h>

enum {
    WORDS = 151936,
    TOKENS = 300
};

int main(int argc, char **argv) {
    static float logits[WORDS];
    rabbet_tokenizer *tokenizer;
    rabbet_detokenizer *stream;
    rabbet_error error = {.message = "usage: sampling TOKENIZER"};
    if (argc != 2 || rabbet_tokenizer_open(argv[1], &tokenizer, &error) ||
        rabbet_detokenizer_create(tokenizer, 0, &stream, &error))
        subject_fail(error.message);
    sampler chooser = {.settings = {.repeat_penalty = 1, .temperature = 0.8, .top_p = 0.9}};
    for (size_t i = 0; i < WORDS; i++)
        logits[i] = (float)-log(1 + WORDS * next_fraction(&chooser.random_state));
    puts("{}");
    for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        uint64_t start = clock_ns();
        for (int i = 0; i < TOKENS; i++) {
            int64_t id;
            if (sampler_choose(&chooser, logits, WORDS, NULL, 0, &id, &error) ||
                rabbet_detokenizer_add(stream, id % (int64_t)rabbet_tokenizer_size(tokenizer), &(const char *){NULL},
                                       &(size_t){0}, &error))
                subject_fail(error.message);
        }
        printf("{\"ms\": %f}\n", ns_to_ms(clock_ns() - start) / TOKENS);
    }
    return 0;
}
