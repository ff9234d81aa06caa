/* Writing values as Python's str, repr and json.dumps do. */
#include "text/template/engine.h"

#include "text/unicode.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* With the fewest digits that read back as the same number, whatever the host's locale. */
static void print_float(engine *run, builder *out, double number) {
    char text[40];
    for (int precision = 0; precision < 17; precision++) {
        snprintf(text, sizeof text, "%.*e", precision, number);
        if (strtod(text, NULL) == number)
            break;
    }
    const char *mark = strchr(text, 'e');
    int exponent = (int)strtol(mark + 1, NULL, 10);
    char digits[20] = "";
    int count = 0;
    for (const char *at = text; at < mark; at++)
        if (isdigit((uint8_t)*at))
            digits[count++] = *at;
    const char *sign = signbit(number) ? "-" : "";
    static const char zeros[] = "0000000000000000";
    if (exponent < -4 || exponent >= 16)
        snprintf(text, sizeof text, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        snprintf(text, sizeof text, "%s0.%.*s%s", sign, -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        snprintf(text, sizeof text, "%s%s%.*s.0", sign, digits, exponent + 1 - count, zeros);
    else
        snprintf(text, sizeof text, "%s%.*s.%s", sign, exponent + 1, digits, digits + exponent + 1);
    builder_add_literal(run, out, text);
}

/* Writes how JSON or Python spells a character inside quotes, or nothing if it stands for itself. */
static void escape(int32_t code, char quote, const json_style *style, char *out, size_t capacity) {
    static const char specials[] = "\n\r\t\\\b\f";
    const char *special = code > 0 && code < 0x80 ? strchr(specials, code) : NULL;
    utf8proc_category_t category = utf8proc_category(code);
    bool prints = code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
    out[0] = '\0';
    if (code == quote || (special && (style || special < specials + 4)))
        snprintf(out, capacity, "\\%c", special ? "nrt\\bf"[special - specials] : quote);
    else if (style && style->is_ascii && code > 0xffff)
        snprintf(out, capacity, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    else if (style ? code < ' ' || (style->is_ascii && code > 0x7f) : !prints)
        snprintf(out, capacity, code > 0xffff ? "\\U%08x" : style || code > 0xff ? "\\u%04x" : "\\x%02x", code);
}

/* `style` is NULL for Python's repr. */
static void print_quoted(engine *run, builder *out, traced_text content, const json_style *style) {
    text_view text = content.text;
    const char *quote =
        style || (memchr(text.bytes, '\'', text.size) && !memchr(text.bytes, '"', text.size)) ? "\"" : "'";
    builder_add_literal(run, out, quote);
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        char escaped[24];
        escape(unicode_next(text, &end), quote[0], style, escaped, sizeof escaped);
        builder_add_as(run, out, escaped[0] ? view_of(escaped) : view_between(text, start, end),
                       origin_at(content, start));
    }
    builder_add_literal(run, out, quote);
}

/* For none, booleans and numbers. */
static void print_scalar(engine *run, builder *out, value x, bool is_json) {
    static const char *const words[][2] = {{"None", "null"}, {"False", "false"},  {"True", "true"},
                                           {"nan", "NaN"},   {"inf", "Infinity"}, {"-inf", "-Infinity"}};
    char digits[24];
    if (x.kind == VALUE_INTEGER) {
        snprintf(digits, sizeof digits, "%" PRId64, x.integer);
        builder_add_literal(run, out, digits);
    } else if (x.kind == VALUE_FLOAT && isfinite(x.real)) {
        engine_spend(run, 100);
        print_float(run, out, x.real);
    } else {
        size_t index = x.kind == VALUE_NONE      ? 0
                       : x.kind == VALUE_BOOLEAN ? 1 + (x.integer != 0)
                       : isnan(x.real)           ? 3
                                                 : 4 + (x.real < 0);
        builder_add_literal(run, out, words[index][is_json]);
    }
}

static void print_member(engine *run, builder *out, value x) {
    if (x.kind == VALUE_STRING)
        print_quoted(run, out, x.string, NULL);
    else if (x.kind == VALUE_UNDEFINED)
        builder_add_literal(run, out, "Undefined");
    else
        print_text(run, out, x);
}

void print_text(engine *run, builder *out, value x) {
    if (x.kind == VALUE_STRING)
        builder_add(run, out, x.string);
    else if (x.kind == VALUE_NONE || is_number(x))
        print_scalar(run, out, x, false);
    else if (x.kind > VALUE_DICT)
        engine_refuse(run, "%s cannot be written out", kind_name(x));
    if (!is_sequence(x) && x.kind != VALUE_DICT)
        return;
    engine_enter(run);
    builder_add_literal(run, out, x.kind == VALUE_LIST ? "[" : x.kind == VALUE_TUPLE ? "(" : "{");
    for (size_t i = 0; i < x.items->count; i++) {
        builder_add_literal(run, out, i ? ", " : "");
        if (x.kind == VALUE_DICT) {
            print_member(run, out, x.items->keys[i]);
            builder_add_literal(run, out, ": ");
        }
        print_member(run, out, x.items->values[i]);
    }
    builder_add_literal(run, out,
                        x.kind == VALUE_LIST   ? "]"
                        : x.kind == VALUE_DICT ? "}"
                        : x.items->count == 1  ? ",)"
                                               : ")");
    engine_leave(run);
}

traced_text value_to_text(engine *run, value x) {
    builder out = {0};
    if (x.kind == VALUE_STRING)
        return x.string;
    print_text(run, &out, x);
    return builder_end(&out).string;
}

static void start_line(engine *run, builder *out, const json_style *style, size_t level) {
    builder_add_literal(run, out, style->indent.bytes ? "\n" : "");
    for (size_t i = 0; i < level; i++)
        builder_add_as(run, out, style->indent, ORIGIN_DATA);
}

static void print_json_at(engine *run, builder *out, value x, const json_style *style, size_t level) {
    if (require_defined(run, x).kind > VALUE_DICT)
        engine_refuse(run, "%s cannot be written as JSON", kind_name(x));
    if (x.kind == VALUE_STRING)
        print_quoted(run, out, x.string, style);
    if (x.kind == VALUE_NONE || is_number(x))
        print_scalar(run, out, x, true);
    if (!is_sequence(x) && x.kind != VALUE_DICT)
        return;
    engine_enter(run);
    collection items = value_items(run, x);
    const value *members = x.items->values;
    if (x.kind == VALUE_DICT && style->sorts_keys) {
        members = sort_by(run, *x.items, items.values, false).items->values;
        items = *sort_by(run, items, items.values, false).items;
    }
    builder_add_literal(run, out, is_sequence(x) ? "[" : "{");
    for (size_t i = 0; i < items.count; i++) {
        builder_add_as(run, out, i ? style->after_item : view_of(""), ORIGIN_DATA);
        start_line(run, out, style, level + 1);
        if (x.kind == VALUE_DICT) {
            builder key = {0};
            if (items.values[i].kind != VALUE_STRING)
                print_json_at(run, &key, items.values[i], style, 0);
            print_quoted(run, out, key.size ? builder_end(&key).string : items.values[i].string, style);
            builder_add_as(run, out, style->after_key, ORIGIN_DATA);
        }
        print_json_at(run, out, members[i], style, level + 1);
    }
    if (items.count)
        start_line(run, out, style, level);
    builder_add_literal(run, out, is_sequence(x) ? "]" : "}");
    engine_leave(run);
}

void print_json(engine *run, builder *out, value x, const json_style *style) {
    print_json_at(run, out, x, style, 0);
}
