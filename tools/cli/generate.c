/* rabbet generate */
#include "cli/command.h"

#include "base/clock.h"
#include "base/error.h"
#include "cli/text.h"
#include "generate/generator.h"
#include "platform/file.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int number) {
    (void)number;
    is_interrupted = true;
}

static rabbet_request request_from(const flags *options) {
    return (rabbet_request){.struct_size = sizeof(rabbet_request),
                            .max_tokens = options->max_tokens,
                            .temperature = if_given(&options->temperature),
                            .top_k = flags_has(options, "top-k") ? &options->top_k : NULL,
                            .top_p = if_given(&options->top_p),
                            .min_p = if_given(&options->min_p),
                            .repeat_penalty = if_given(&options->repeat_penalty),
                            .seed = flags_has(options, "seed") ? &options->seed : NULL,
                            .stop = options->stops.items,
                            .stop_count = options->stops.count,
                            .keep_special = options->keep_special};
}

static void say_speed(const rabbet_reply *reply) {
    size_t read = reply->prompt_token_count - reply->reused_token_count;
    /* The first token comes with the prompt, and the end token takes a step like any other. */
    size_t steps = reply->token_count - (reply->token_count && strcmp(reply->finish_reason, "end_token") != 0);
    char speed[64] = "";
    if (steps)
        snprintf(speed, sizeof speed, " at %.1f tokens a second",
                 (double)steps * 1e9 / fmax((double)reply->decode_ns, 1));
    say("read %zu tokens at %.0f tokens a second, and wrote %zu%s%s", read,
        (double)read * 1e9 / fmax((double)reply->prefill_ns, 1), reply->token_count, speed,
        strcmp(reply->finish_reason, "context_full") == 0 ? "; the reply ended because the context is full"
        : strcmp(reply->finish_reason, "max_tokens") == 0 ? "; the reply ended at --max-tokens"
                                                          : "");
}

/* Ctrl-C ends the reply. Outside one it ends the program, as usual. */
static rabbet_status stream_reply(invocation *call, const rabbet_request *request, rabbet_error *error) {
    const rabbet_reply *reply = rabbet_generator_reply(call->generator);
    struct sigaction before;
    TRY(rabbet_generator_start(call->generator, request, error));
    is_interrupted = false;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND},
              &before);
    rabbet_status status = RABBET_OK;
    while (status == RABBET_OK && !reply->finish_reason) {
        if (is_interrupted || ferror(stdout))
            rabbet_generator_cancel(call->generator);
        status = rabbet_generator_step(call->generator, error);
        if (!call->options.json)
            print_prose(reply->piece, reply->piece_size);
    }
    sigaction(SIGINT, &before, NULL);
    if (!call->options.json)
        print_prose("\n", 1);
    TRY(status);
    say_speed(reply);
    return report_add(call,
                      json_pack("{s:o, s:o, s:o, s:I, s:s, s:f, s:f}", "text",
                                json_text((text_view){reply->text, reply->text_size}), "tokens",
                                json_sizes(reply->tokens, reply->token_count), "prompt_tokens",
                                json_sizes(reply->prompt_tokens, reply->prompt_token_count), "reused_tokens",
                                (json_int_t)reply->reused_token_count, "finish_reason", reply->finish_reason,
                                "prefill_ms", ns_to_ms(reply->prefill_ns), "decode_ms", ns_to_ms(reply->decode_ns)),
                      error);
}

/* A message that fails is dropped, and the conversation goes on without it. */
static rabbet_status chat(invocation *call, rabbet_error *error) {
    rabbet_request request = request_from(&call->options);
    char *line = NULL;
    size_t capacity = 0;
    say("type a message; Ctrl-C ends a reply, and Ctrl-D the chat");
    while (fputs("> ", stderr) >= 0 && fflush(stderr) == 0 && getline(&line, &capacity, stdin) >= 0) {
        line[strcspn(line, "\r\n")] = '\0';
        *(call->options.raw ? &request.text : &request.message) = line;
        if (line[0] && stream_reply(call, &request, error) != RABBET_OK)
            say("error: %s", error->message);
    }
    fputc('\n', stderr);
    free(line);
    return RABBET_OK;
}

/* A file is replaced only once it has restored, since until then it could be anything. */
static rabbet_status refresh_prompt_cache(invocation *call, const char *path, mapping old, rabbet_error *error) {
    rabbet_tensor *saved;
    TRY(rabbet_generator_prefill(call->generator, error));
    TRY(rabbet_generator_save_state(call->generator, &saved, error));
    bool is_same = old.bytes && old.size == saved->byte_size && memcmp(old.bytes, saved->data, old.size) == 0;
    rabbet_status status =
        is_same ? RABBET_OK : file_replace_privately(path, path, saved->data, saved->byte_size, error);
    rabbet_tensor_release(saved);
    return status;
}

static rabbet_status use_prompt_cache(invocation *call, const char *path, rabbet_error *error) {
    mapping file = {0};
    rabbet_status status = file_map_path(path, &file, error);
    if (status == RABBET_NOT_FOUND)
        return refresh_prompt_cache(call, path, (mapping){0}, error);
    TRY(status);
    status =
        rabbet_generator_restore_state(call->generator, file.size ? file.bytes : (const uint8_t *)"", file.size, error);
    status =
        status == RABBET_OK ? refresh_prompt_cache(call, path, file, error) : fail_within(error, status, "%s", path);
    file_unmap(&file);
    return status;
}

static rabbet_status make_generator(invocation *call, const prompt_flags *given, rabbet_error *error) {
    flags *options = &call->options;
    options->last_token |= generator_wants_last_token(options->operands.items[0]);
    TRY(invocation_open_model(call, false, error));
    TRY(invocation_open_tokenizer(call, error));
    rabbet_generator_options settings = {sizeof settings, call->tokenizer, given->chat_template, given->variables,
                                         options->max_length};
    rabbet_open_options opened = invocation_open_options(call);
    TRY(rabbet_generator_create(call->model, &settings, &call->generator, error));
    TRY(generator_set_first_adapter(call->generator, &opened, error));
    TRY(rabbet_generator_set_messages(call->generator, given->messages, error));
    return options->prompt_cache ? use_prompt_cache(call, options->prompt_cache, error) : RABBET_OK;
}

/* Without --raw the prompt is still a message, so it stays text. */
static rabbet_status continue_text(invocation *call, const prompt_flags *given, rabbet_error *error) {
    rabbet_request request = request_from(&call->options);
    bool is_raw = call->options.raw;
    buffer_auto message = {0};
    buffer_auto ids = {0};
    prompt_flags_as_typed(given, &message);
    if (message.failed)
        return fail_memory(error);
    TRY(tokenizer_encode(call->tokenizer, is_raw ? given->prompt : buffer_view(&message),
                         is_raw ? 0 : RABBET_TEXT_PLAIN, &ids, error));
    request.tokens = (const int64_t *)buffer_view(&ids).bytes;
    request.token_count = id_count(&ids);
    return stream_reply(call, &request, error);
}

rabbet_status command_generate(invocation *call, rabbet_error *error) {
    flags *options = &call->options;
    prompt_flags given;
    TRY(prompt_flags_read(options, !isatty(STDIN_FILENO), &given, error));
    TRY(make_generator(call, &given, error));
    if (!given.prompt.bytes && !options->messages_file)
        return options->json
                   ? fail(error, RABBET_INVALID_ARGUMENT, "--json needs --prompt, --prompt-file or --messages")
                   : chat(call, error);
    bool lacks_template = !given.messages && !given.chat_template && !rabbet_tokenizer_chat_template(call->tokenizer);
    if (lacks_template && !options->raw)
        say("the model has no chat template, so it goes on from the prompt");
    if (lacks_template || options->raw)
        return continue_text(call, &given, error);
    TRY(prompt_flags_add_message(options, &given, error));
    TRY(rabbet_generator_set_messages(call->generator, given.messages, error));
    rabbet_request request = request_from(options);
    return stream_reply(call, &request, error);
}
