/* One reply: its prompt, its steps, and its text. */
#include "generate/generator.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/sized.h"

#include <math.h>
#include <unistd.h>

enum {
    MOST_STOP_BYTES = 1 << 16
};

void reply_clear(rabbet_generator *self) {
    self->reply =
        (rabbet_reply){.struct_size = sizeof self->reply, .finish_reason = "cancelled", .piece = "", .text = ""};
}

/* Points the public reply at the buffers, which move as they grow. */
static void publish(rabbet_generator *self) {
    rabbet_reply *reply = &self->reply;
    reply->piece = buffer_view(&self->piece).bytes;
    reply->piece_size = self->piece.size;
    reply->text = buffer_view(&self->text).bytes;
    reply->text_size = self->text.size;
    reply->prompt_tokens = ids_of(&self->decoder.tokens);
    reply->tokens = reply->prompt_tokens + reply->prompt_token_count;
    reply->token_count = id_count(&self->decoder.tokens) - reply->prompt_token_count;
}

/* The place of the first stop string in the held text. Without one: the place from which it could become one. */
static size_t find_stop(rabbet_generator *self, bool *out_is_whole) {
    text_view held = buffer_view(&self->held);
    text_view stops = buffer_view(&self->stops);
    size_t whole = SIZE_MAX;
    size_t partial = held.size;
    for (const char *stop = stops.bytes; stop < stops.bytes + stops.size; stop += strlen(stop) + 1) {
        text_view wanted = view_of(stop);
        for (size_t at = 0; at < held.size; at++) {
            text_view rest = view_between(held, at, held.size);
            whole = view_starts_with(rest, wanted) ? size_min(whole, at) : whole;
            partial = view_starts_with(wanted, rest) ? size_min(partial, at) : partial;
        }
    }
    *out_is_whole = whole != SIZE_MAX;
    return *out_is_whole ? whole : partial;
}

/* Decodes a token, or with NO_TOKEN the end of the reply. A model may have more logits than its tokenizer has tokens.
 */
static rabbet_status add_text(rabbet_generator *self, int64_t id, bool *out_has_stop, rabbet_error *error) {
    text_view piece;
    *out_has_stop = false;
    if (!self->detokenizer || id >= (int64_t)self->tokenizer->token_count)
        return RABBET_OK;
    TRY(rabbet_detokenizer_add(self->detokenizer, id, &piece.bytes, &piece.size, error));
    buffer_add_view(&self->held, piece);
    size_t size = find_stop(self, out_has_stop);
    size = id == NO_TOKEN && !*out_has_stop ? self->held.size : size;
    buffer_add(&self->piece, self->held.bytes, size);
    buffer_add(&self->text, self->held.bytes, size);
    buffer_drop_front(&self->held, size);
    return self->held.failed || self->piece.failed || self->text.failed ? fail_memory(error) : RABBET_OK;
}

/* `reason` is NULL for a stop string, after which nothing more of the text counts. */
static rabbet_status finish(rabbet_generator *self, const char *reason, rabbet_error *error) {
    bool has_stop = !reason;
    if (!has_stop)
        TRY(add_text(self, NO_TOKEN, &has_stop, error));
    if (self->is_in_conversation)
        TRY(generator_add_message(self, "assistant", buffer_view(&self->text), error));
    self->reply.finish_reason = has_stop ? "stop_string" : reason;
    return RABBET_OK;
}

/* Every way out of a step comes through here. */
static rabbet_status settle(rabbet_generator *self, rabbet_status status) {
    if (status != RABBET_OK) {
        self->reply.finish_reason = "error";
        generator_drop_messages_from(self, self->earlier_messages);
    }
    publish(self);
    return status;
}

rabbet_status reply_abandon(rabbet_generator *self, rabbet_error *error) {
    if (self->reply.finish_reason)
        return RABBET_OK;
    self->piece.size = 0;
    return settle(self, finish(self, "cancelled", error));
}

static bool is_end_token(const rabbet_generator *self, int64_t id) {
    for (size_t i = 0; i < id_count(&self->end_tokens); i++)
        if (ids_of(&self->end_tokens)[i] == id)
            return true;
    return false;
}

static rabbet_status suppress(rabbet_generator *self, const float **logits, size_t count, rabbet_error *error) {
    const buffer *ids = &self->defaults.suppressed;
    self->logits.size = 0;
    float *copy = buffer_extend(&self->logits, count * sizeof *copy);
    if (!copy)
        return fail_memory(error);
    *logits = memcpy(copy, *logits, count * sizeof *copy);
    for (size_t i = 0; i < id_count(ids); i++)
        if ((uint64_t)ids_of(ids)[i] < count)
            copy[ids_of(ids)[i]] = -INFINITY;
    return RABBET_OK;
}

static rabbet_status choose_token(rabbet_generator *self, rabbet_error *error) {
    buffer *tokens = &self->decoder.tokens;
    const float *logits;
    size_t count;
    int64_t id;
    bool has_stop;
    TRY(reader_logits(&self->decoder, &logits, &count, error));
    if (self->defaults.suppressed.size)
        TRY(suppress(self, &logits, count, error));
    TRY(sampler_choose(&self->chooser, logits, count, ids_of(tokens), id_count(tokens), &id, error));
    if (is_end_token(self, id))
        return finish(self, "end_token", error);
    buffer_add(tokens, &id, sizeof id);
    TRY(tokens->failed ? fail_memory(error) : add_text(self, id, &has_stop, error));
    if (has_stop)
        return finish(self, NULL, error);
    if (id_count(tokens) - self->reply.prompt_token_count == self->max_tokens)
        return finish(self, "max_tokens", error);
    return id_count(tokens) > self->max_length ? finish(self, "context_full", error) : RABBET_OK;
}

static rabbet_status take_step(rabbet_generator *self, rabbet_error *error) {
    reader *decoder = &self->decoder;
    size_t count = id_count(&decoder->tokens);
    if (decoder->position == self->turn_start)
        TRY(reader_keep_checkpoint(decoder, CHECKPOINT_TURN, error));
    rabbet_status status =
        self->is_cancelled
            ? RABBET_CANCELLED
            : reader_advance(decoder, decoder->position < self->turn_start ? self->turn_start : count, error);
    if (status == RABBET_CANCELLED)
        return finish(self, "cancelled", error);
    TRY(status);
    return decoder->position == count ? choose_token(self, error) : RABBET_OK;
}

rabbet_status rabbet_generator_step(rabbet_generator *generator, rabbet_error *error) {
    if (!generator || generator->reply.finish_reason)
        return fail(error, RABBET_INVALID_ARGUMENT, "no reply is in progress");
    rabbet_reply *reply = &generator->reply;
    uint64_t *clock = generator->decoder.position < reply->prompt_token_count ? &reply->prefill_ns : &reply->decode_ns;
    uint64_t start_ns = clock_ns();
    generator->piece.size = 0;
    rabbet_status status = take_step(generator, error);
    *clock += clock_ns() - start_ns;
    return settle(generator, status);
}

static double given_or(const double *given, double otherwise) {
    return given ? *given : otherwise;
}

static rabbet_status take_settings(rabbet_generator *self, const rabbet_request *request, rabbet_error *error) {
    const sampling *usual = &self->defaults.settings;
    bool samples = self->defaults.samples || request->top_k || request->top_p || request->min_p;
    self->chooser.settings = (sampling){.repeat_penalty = given_or(request->repeat_penalty, usual->repeat_penalty),
                                        .temperature = given_or(request->temperature, samples ? usual->temperature : 0),
                                        .top_k = request->top_k ? *request->top_k : usual->top_k,
                                        .top_p = given_or(request->top_p, usual->top_p),
                                        .min_p = given_or(request->min_p, usual->min_p)};
    TRY(sampling_check(&self->chooser.settings, error));
    self->chooser.random_state = request->seed             ? *request->seed
                                 : self->defaults.has_seed ? self->defaults.seed
                                                           : clock_ns() ^ (uint64_t)getpid() << 40;
    self->max_tokens = request->max_tokens;
    buffer *emptied[] = {&self->end_tokens, &self->stops, &self->text, &self->piece, &self->held};
    for (size_t i = 0; i < COUNT_OF(emptied); i++)
        buffer_free(emptied[i]);
    buffer_add_view(&self->end_tokens, request->end_tokens ? (text_view){(const char *)request->end_tokens,
                                                                         request->end_token_count * sizeof(int64_t)}
                                                           : buffer_view(&self->defaults.end_tokens));
    buffer_add(&self->stops, self->defaults.stops.bytes, request->end_tokens ? 0 : self->defaults.stops.size);
    TRY(list_check(request->stop, request->stop_count, "stop", error));
    for (size_t i = 0; i < request->stop_count; i++) {
        if (!request->stop[i] || !request->stop[i][0])
            return fail(error, RABBET_INVALID_ARGUMENT, "a stop string is empty");
        TRY(generator_require_tokenizer(self, error));
        TRY(unicode_require(view_of(request->stop[i]), "a stop string", error));
        buffer_add(&self->stops, request->stop[i], strlen(request->stop[i]) + 1);
    }
    if (self->stops.size > MOST_STOP_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the stop strings have %zu bytes; the limit is %d", self->stops.size,
                    MOST_STOP_BYTES);
    rabbet_detokenizer_release(self->detokenizer);
    self->detokenizer = NULL;
    if (self->end_tokens.failed || self->stops.failed)
        return fail_memory(error);
    unsigned flags = request->keep_special ? RABBET_TEXT_KEEP_SPECIAL : 0;
    return self->tokenizer ? rabbet_detokenizer_create(self->tokenizer, flags, &self->detokenizer, error) : RABBET_OK;
}

/* Some decoders drop the space before a text's first word. A reply that goes on from ordinary text must keep it, so the
 * decoder is given a word first. The prompt's own last token will not do, since it may be part of a character. */
static rabbet_status continue_words(rabbet_generator *self, int64_t last, rabbet_error *error) {
    const rabbet_tokenizer *tokenizer = self->tokenizer;
    text_view piece;
    if (self->is_in_conversation || !tokenizer || last >= (int64_t)tokenizer->token_count ||
        tokenizer->tokens[last].flags & TOKEN_SPECIAL)
        return RABBET_OK;
    return rabbet_detokenizer_add(self->detokenizer, rabbet_tokenizer_find(tokenizer, "a"), &piece.bytes, &piece.size,
                                  error);
}

/* The next turn's prompt may differ from this one's where the reply opens, as when a template drops earlier thinking.
 */
static rabbet_status encode_conversation(rabbet_generator *self, const char *message, buffer *out_prompt,
                                         rabbet_error *error) {
    buffer_auto closed = {0};
    if (message)
        TRY(generator_add_message(self, "user", view_of(message), error));
    if (!json_array_size(self->messages))
        return fail(error, RABBET_INVALID_ARGUMENT, "there is no message to reply to");
    TRY(generator_encode_messages(self, true, out_prompt, error));
    if (self->decoder.needs_checkpoints)
        TRY(generator_encode_messages(self, false, &closed, error));
    self->turn_start = common_start(out_prompt, &closed);
    return RABBET_OK;
}

static rabbet_status encode_prompt(rabbet_generator *self, const rabbet_request *request, buffer *out_prompt,
                                   rabbet_error *error) {
    if (!!request->message + !!request->text + !!request->tokens > 1)
        return fail(error, RABBET_INVALID_ARGUMENT, "a request has a message, a text or tokens, and not two of them");
    TRY(list_check(request->tokens, request->token_count, "tokens", error));
    self->is_in_conversation = !request->text && !request->tokens;
    self->turn_start = self->decoder.needs_checkpoints ? SIZE_MAX : 0;
    if (self->is_in_conversation)
        return encode_conversation(self, request->message, out_prompt, error);
    if (request->text) {
        TRY(generator_require_tokenizer(self, error));
        return tokenizer_encode(self->tokenizer, view_of(request->text), 0, out_prompt, error);
    }
    /* A model may read tokens that it cannot write. */
    size_t known = size_max(self->decoder.logit_count, self->tokenizer ? self->tokenizer->token_count : 0);
    for (size_t i = 0; i < request->token_count; i++)
        if ((uint64_t)request->tokens[i] >= known)
            return fail(error, RABBET_INVALID_ARGUMENT, "token %zu of the prompt is %lld, which is no id", i,
                        (long long)request->tokens[i]);
    buffer_add(out_prompt, request->tokens, request->token_count * sizeof *request->tokens);
    return out_prompt->failed ? fail_memory(error) : RABBET_OK;
}

static rabbet_status start(rabbet_generator *self, const rabbet_request *request, rabbet_error *error) {
    buffer_auto prompt = {0};
    uint64_t start_ns = clock_ns();
    /* The request may point into the last reply, so it is read before that goes. */
    TRY(encode_prompt(self, request, &prompt, error));
    TRY(take_settings(self, request, error));
    size_t count = id_count(&prompt);
    if (!count)
        return fail(error, RABBET_INVALID_ARGUMENT, "the prompt has no tokens");
    TRY(generator_check_length(self, &prompt, error));
    TRY(continue_words(self, ids_of(&prompt)[count - 1], error));
    /* The last token is always read, for its logits. */
    TRY(reader_turn_to(&self->decoder, &prompt, count - 1, error));
    self->turn_start = size_min(self->turn_start, count - 1);
    self->reply = (rabbet_reply){.struct_size = sizeof self->reply,
                                 .prompt_token_count = count,
                                 .reused_token_count = self->decoder.position,
                                 .prefill_ns = clock_ns() - start_ns};
    publish(self);
    return RABBET_OK;
}

rabbet_status rabbet_generator_start(rabbet_generator *generator, const rabbet_request *request, rabbet_error *error) {
    rabbet_request given;
    if (!generator)
        return fail(error, RABBET_INVALID_ARGUMENT, "the generator is NULL");
    TRY(sized_copy(&given, sizeof given, request, "rabbet_request", error));
    TRY(reply_abandon(generator, error));
    generator->is_cancelled = false;
    generator->earlier_messages = json_array_size(generator->messages);
    rabbet_status status = start(generator, &given, error);
    if (status != RABBET_OK) {
        generator_drop_messages_from(generator, generator->earlier_messages);
        reply_clear(generator);
        generator->reply.finish_reason = "error";
    }
    return status;
}

rabbet_status rabbet_generate(rabbet_generator *generator, const rabbet_request *request, rabbet_error *error) {
    rabbet_request given;
    TRY(sized_copy(&given, sizeof given, request, "rabbet_request", error));
    TRY(rabbet_generator_start(generator, request, error));
    const rabbet_reply *reply = &generator->reply;
    while (!reply->finish_reason) {
        TRY(rabbet_generator_step(generator, error));
        if (reply->piece_size && given.on_text && !given.on_text(given.user, reply->piece, reply->piece_size))
            return reply_abandon(generator, error);
    }
    return RABBET_OK;
}

const rabbet_reply *rabbet_generator_reply(const rabbet_generator *generator) {
    return generator ? &generator->reply : NULL;
}

void rabbet_generator_cancel(rabbet_generator *generator) {
    if (!generator)
        return;
    generator->is_cancelled = true;
    rabbet_session_cancel(generator->decoder.session);
}
