/* Chats with a language model: chat MODEL_FOLDER. Each line is a message. */
#include <rabbet/rabbet.h>

#include <err.h>
#include <stdio.h>
#include <string.h>

static bool print(void *stream, const char *piece, size_t size) {
    return fwrite(piece, 1, size, stream) == size && fflush(stream) == 0;
}

int main(int argc, char **argv) {
    rabbet_error error = {.message = "usage: chat MODEL_FOLDER"};
    rabbet_context *context;
    rabbet_generator *generator;
    rabbet_context_options settings = {.struct_size = sizeof settings, .log = rabbet_log_to_stderr};
    if (argc != 2 || rabbet_context_create(&settings, &context, &error) ||
        rabbet_generator_open(context, argv[1], NULL, NULL, &generator, &error))
        errx(1, "%s", error.message);
    for (char line[4096]; fgets(line, sizeof line, stdin); putchar('\n')) {
        line[strcspn(line, "\n")] = '\0';
        rabbet_request request = {sizeof request, .message = line, .on_text = print, .user = stdout};
        if (rabbet_generate(generator, &request, &error))
            warnx("%s", error.message);
    }
    rabbet_generator_release(generator);
    rabbet_context_release(context);
}
