/* A template's budgets, its failures, and the strings that it builds. */
#include "text/template/engine.h"

#include "base/checked.h"
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    BYTES_IN_A_STEP = 16
};

void engine_fail(engine *run, rabbet_status status, const char *format, ...) {
    char reason[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    run->status = fail(run->error, status, "the chat template, line %d: %s", run->line, reason);
    longjmp(run->escape, 1);
}

void *engine_allocate(engine *run, size_t count, size_t size) {
    size_t total;
    if (!size_mul(count, size, &total) || total > run->bytes_left)
        engine_fail(run, RABBET_LIMIT_EXCEEDED, "it takes more memory than its limit");
    run->bytes_left -= size_min(round_up(total, sizeof(max_align_t)), run->bytes_left);
    void *memory = arena_array(run->memory, count, size);
    if (!memory)
        engine_fail(run, RABBET_OUT_OF_MEMORY, "out of memory");
    return memory;
}

void engine_spend(engine *run, size_t steps) {
    if (steps > run->steps_left)
        engine_fail(run, RABBET_LIMIT_EXCEEDED, "it takes more steps than its limit");
    run->steps_left -= steps;
}

void engine_scan(engine *run, size_t size) {
    engine_spend(run, 1 + size / BYTES_IN_A_STEP);
}

void engine_enter(engine *run) {
    engine_spend(run, 1);
    if (--run->depth_left < 0)
        engine_fail(run, RABBET_LIMIT_EXCEEDED, "it nests deeper than its limit");
}

void engine_leave(engine *run) {
    run->depth_left++;
}

void builder_add_as(engine *run, builder *out, text_view text, uint8_t origin) {
    if (!text.size)
        return;
    if (text.size > out->capacity - out->size) {
        builder old = *out;
        out->capacity = size_max(2 * old.capacity, old.size + text.size);
        out->bytes = engine_allocate(run, 2, out->capacity);
        out->origins = (uint8_t *)out->bytes + out->capacity;
        if (old.size) {
            memcpy(out->bytes, old.bytes, old.size);
            memcpy(out->origins, old.origins, old.size);
        }
    }
    memcpy(out->bytes + out->size, text.bytes, text.size);
    memset(out->origins + out->size, origin, text.size);
    out->size += text.size;
}

void builder_add(engine *run, builder *out, traced_text text) {
    builder_add_as(run, out, text.text, ORIGIN_TEMPLATE);
    if (text.origins && text.text.size)
        memcpy(out->origins + out->size - text.text.size, text.origins, text.text.size);
}

void builder_add_literal(engine *run, builder *out, const char *text) {
    builder_add_as(run, out, view_of(text), ORIGIN_TEMPLATE);
}

value builder_end(const builder *out) {
    return out->size ? string((traced_text){{out->bytes, out->size}, out->origins}) : literal("");
}
