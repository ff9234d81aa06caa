/* Jinja's filters, and the tojson of transformers. */
#include "text/template/engine.h"

#include "base/checked.h"

#include <ctype.h>
#include <math.h>

static value same(const call *with) {
    return string(value_to_text(with->run, with->self));
}

static value or_default(const call *with) {
    bool is_missing = with->self.kind == VALUE_UNDEFINED || (is_true(with->args[1]) && !is_true(with->self));
    bool has_default = with->positional.items->count || with->args[0].kind != VALUE_UNDEFINED;
    return !is_missing ? with->self : has_default ? with->args[0] : literal("");
}

static value length(const call *with) {
    return integer((int64_t)value_length(with->run, with->self));
}

static value to_list(const call *with) {
    collection items = value_items(with->run, with->self);
    return value_slice(with->run, (value){.kind = VALUE_LIST, .items = &items}, NONE, NONE, NONE);
}

static value first(const call *with) {
    collection items = value_items(with->run, with->self);
    return items.count ? items.values[0] : UNDEFINED;
}

static value last(const call *with) {
    collection items = value_items(with->run, with->self);
    return items.count ? items.values[items.count - 1] : UNDEFINED;
}

static value reverse(const call *with) {
    return value_slice(with->run, with->self.kind == VALUE_STRING ? with->self : to_list(with), NONE, NONE,
                       integer(-1));
}

static value to_json(const call *with) {
    engine *run = with->run;
    value indent = with->args[1];
    json_style style = {.after_item = view_of(is_absent(indent) ? ", " : ","),
                        .after_key = view_of(": "),
                        .is_ascii = is_true(with->args[0]),
                        .sorts_keys = is_true(with->args[3])};
    if (!is_absent(indent))
        style.indent =
            require_string(run, is_whole(indent) ? value_operate(run, "*", literal(" "), indent) : indent).text;
    if (!is_absent(with->args[2])) {
        style.after_item = require_string(run, value_item(run, with->args[2], integer(0))).text;
        style.after_key = require_string(run, value_item(run, with->args[2], integer(1))).text;
    }
    builder out = {0};
    print_json(run, &out, with->self, &style);
    return builder_end(&out);
}

/* Undefined if the text is no JSON. Jansson's objects are outside the arena, so a failure stops here to free them. */
static value parse_json(engine *run, text_view text) {
    engine_spend(run, text.size);
    json_t *json = json_loadb(text.bytes, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    jmp_buf outer;
    memcpy(outer, run->escape, sizeof outer);
    if (setjmp(run->escape)) {
        json_decref(json);
        longjmp(outer, 1);
    }
    value result = json ? value_from_json(run, json, ORIGIN_DATA) : UNDEFINED;
    memcpy(run->escape, outer, sizeof outer);
    json_decref(json);
    return result;
}

static value from_json(const call *with) {
    value result = parse_json(with->run, require_string(with->run, with->self).text);
    if (result.kind == VALUE_UNDEFINED)
        engine_refuse(with->run, "the text for from_json is not JSON");
    return result;
}

/* Undefined if the text is no number. Python allows a plus sign and leading zeros, which JSON does not. */
static value parse_number(engine *run, value given) {
    text_view text = string_strip(&(call){.run = run, .self = given}).string.text;
    bool is_negative = view_starts_with(text, view_of("-"));
    size_t at = is_negative || view_starts_with(text, view_of("+"));
    while (at + 1 < text.size && text.bytes[at] == '0' && isdigit((uint8_t)text.bytes[at + 1]))
        at++;
    value number = at < text.size && isdigit((uint8_t)text.bytes[at])
                       ? parse_json(run, view_between(text, at, text.size))
                       : UNDEFINED;
    return is_negative && is_number(number) ? value_operate(run, "-", integer(0), number) : number;
}

static value to_integer(const call *with) {
    value x = with->self.kind == VALUE_STRING ? parse_number(with->run, with->self) : with->self;
    if (is_number(x) && (is_whole(x) || fabs(x.real) < 0x1p63))
        return integer(is_whole(x) ? x.integer : (int64_t)x.real);
    return with->args[0].kind == VALUE_UNDEFINED ? integer(0) : with->args[0];
}

static value indent(const call *with) {
    engine *run = with->run;
    value text = string(require_string(run, with->self));
    text = string_replace(&(call){.run = run, .self = text, .args = {literal("\r\n"), literal("\n")}});
    traced_text whole = text.string;
    value width = is_absent(with->args[0]) ? integer(4) : with->args[0];
    traced_text margin = require_string(run, is_whole(width) ? value_operate(run, "*", literal(" "), width) : width);
    builder out = {0};
    for (size_t at = 0, end = 0; end < whole.text.size || !at; at = end + 1) {
        end = size_min(string_find(run, whole.text, view_of("\n"), at), whole.text.size);
        if (at ? end > at || is_true(with->args[2]) : is_true(with->args[1]))
            builder_add(run, &out, margin);
        builder_add(run, &out, traced_between(whole, at, size_min(end + 1, whole.text.size)));
    }
    return builder_end(&out);
}

/* `path` may go through several items, as "function.name" does. */
static value attribute_of(engine *run, value x, value path) {
    if (path.kind != VALUE_STRING)
        return is_absent(path) ? x : value_item(run, x, path);
    for (size_t at = 0, end; at <= path.string.text.size; at = end + 1) {
        end = size_min(string_find(run, path.string.text, view_of("."), at), path.string.text.size);
        value key = string(traced_between(path.string, at, end));
        value index = parse_number(run, key);
        x = value_item(run, x, is_whole(index) ? index : key);
    }
    return x;
}

/* What sorting and comparing go by. Jinja ignores case unless told otherwise. */
static value *keys_of(engine *run, collection items, value path, bool minds_case) {
    value *keys = engine_allocate(run, items.count, sizeof *keys);
    for (size_t i = 0; i < items.count; i++) {
        keys[i] = attribute_of(run, items.values[i], path);
        if (keys[i].kind == VALUE_STRING && !minds_case)
            keys[i] = string_lower(&(call){.run = run, .self = keys[i]});
    }
    return keys;
}

static value join(const call *with) {
    collection items = value_items(with->run, with->self);
    items.values = keys_of(with->run, items, with->args[1], true);
    return join_items(with->run, items, value_to_text(with->run, with->args[0]));
}

value sort_by(engine *run, collection items, const value *keys, bool is_reversed) {
    size_t *order = engine_allocate(run, items.count, sizeof *order);
    size_t *merged = engine_allocate(run, items.count, sizeof *merged);
    for (size_t i = 0; i < items.count; i++)
        order[i] = i;
    for (size_t width = 1; width < items.count; width *= 2) {
        for (size_t start = 0; start < items.count; start += 2 * width) {
            size_t middle = size_min(start + width, items.count);
            size_t end = size_min(middle + width, items.count);
            for (size_t at = start, left = start, right = middle; at < end; at++) {
                int rise =
                    left < middle && right < end ? values_compare(run, keys[order[right]], keys[order[left]]) : 0;
                merged[at] = order[left == middle || (is_reversed ? rise > 0 : rise < 0) ? right++ : left++];
            }
        }
        memcpy(order, merged, items.count * sizeof *order);
    }
    value sorted = new_collection(run, VALUE_LIST);
    for (size_t i = 0; i < items.count; i++)
        collection_add(run, sorted, items.values[order[i]]);
    return sorted;
}

static value sort(const call *with) {
    collection items = value_items(with->run, with->self);
    return sort_by(with->run, items, keys_of(with->run, items, with->args[2], is_true(with->args[1])),
                   is_true(with->args[0]));
}

static value sort_dict(const call *with) {
    collection pairs = *dict_items(&(call){.run = with->run, .self = require_defined(with->run, with->self)}).items;
    value place = integer(values_equal(with->run, with->args[1], literal("value")));
    return sort_by(with->run, pairs, keys_of(with->run, pairs, place, is_true(with->args[0])), is_true(with->args[2]));
}

static value extreme(const call *with, bool is_largest) {
    collection items = value_items(with->run, with->self);
    value sorted =
        sort_by(with->run, items, keys_of(with->run, items, with->args[1], is_true(with->args[0])), is_largest);
    return value_item(with->run, sorted, integer(0));
}

static value largest(const call *with) {
    return extreme(with, true);
}

static value smallest(const call *with) {
    return extreme(with, false);
}

static value unique(const call *with) {
    collection items = value_items(with->run, with->self);
    const value *keys = keys_of(with->run, items, with->args[1], is_true(with->args[0]));
    value seen = new_collection(with->run, VALUE_DICT);
    for (size_t i = 0; i < items.count; i++)
        if (collection_find(with->run, seen.items, keys[i]) == seen.items->count)
            collection_put(with->run, seen, keys[i], items.values[i]);
    *seen.items = (collection){.values = seen.items->values, .count = seen.items->count, .capacity = seen.items->count};
    seen.kind = VALUE_LIST;
    return seen;
}

/* Calls the filter or the test that the argument at `place` names, with the arguments after it. */
static value call_named(const call *with, const builtin *table, const char *role, int64_t place, value self) {
    engine *run = with->run;
    text_view name = require_string(run, value_item(run, with->positional, integer(place))).text;
    value rest = value_slice(run, with->positional, integer(place + 1), NONE, NONE);
    return builtin_call(table, role, name,
                        (call){.run = run, .self = self, .positional = rest, .keywords = with->keywords});
}

static value map(const call *with) {
    engine *run = with->run;
    collection items = value_items(run, is_true(with->self) ? with->self : UNDEFINED);
    value path = value_item(run, with->keywords, literal("attribute"));
    value otherwise = value_item(run, with->keywords, literal("default"));
    value result = new_collection(run, VALUE_LIST);
    for (size_t i = 0; i < items.count; i++) {
        value item = is_absent(path) ? call_named(with, filters, "filter", 0, items.values[i])
                                     : attribute_of(run, items.values[i], path);
        collection_add(run, result, item.kind == VALUE_UNDEFINED && !is_absent(otherwise) ? otherwise : item);
    }
    result.items->is_lazy = true;
    return result;
}

static value keep_some(const call *with, bool by_attribute, bool keeps_passing) {
    engine *run = with->run;
    collection items = value_items(run, is_true(with->self) ? with->self : UNDEFINED);
    value path = by_attribute ? require_defined(run, value_item(run, with->positional, integer(0))) : NONE;
    value result = new_collection(run, VALUE_LIST);
    engine_spend(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        value subject = attribute_of(run, items.values[i], path);
        if (with->positional.items->count > by_attribute)
            subject = call_named(with, tests, "test", by_attribute, subject);
        if (is_true(subject) == keeps_passing)
            collection_add(run, result, items.values[i]);
    }
    result.items->is_lazy = true;
    return result;
}

static value select_items(const call *with) {
    return keep_some(with, false, true);
}

static value reject_items(const call *with) {
    return keep_some(with, false, false);
}

static value select_by_attribute(const call *with) {
    return keep_some(with, true, true);
}

static value reject_by_attribute(const call *with) {
    return keep_some(with, true, false);
}

const builtin filters[] = {
    {"capitalize", string_capitalize, ""},
    {"count", length, ""},
    {"d", or_default, "default_value boolean"},
    {"default", or_default, "default_value boolean"},
    {"dictsort", sort_dict, "case_sensitive by reverse"},
    {"first", first, ""},
    {"from_json", from_json, ""},
    {"indent", indent, "width first blank"},
    {"int", to_integer, "default"},
    {"items", dict_items, ""},
    {"join", join, "d attribute"},
    {"last", last, ""},
    {"length", length, ""},
    {"list", to_list, ""},
    {"lower", string_lower, ""},
    {"map", map, NULL},
    {"max", largest, "case_sensitive attribute"},
    {"min", smallest, "case_sensitive attribute"},
    {"reject", reject_items, NULL},
    {"rejectattr", reject_by_attribute, NULL},
    {"replace", string_replace, "old new count"},
    {"reverse", reverse, ""},
    {"safe", same, ""},
    {"select", select_items, NULL},
    {"selectattr", select_by_attribute, NULL},
    {"sort", sort, "reverse case_sensitive attribute"},
    {"string", same, ""},
    {"title", title_filter, ""},
    {"tojson", to_json, "ensure_ascii indent separators sort_keys"},
    {"trim", string_strip, "chars"},
    {"unique", unique, "case_sensitive attribute"},
    {"upper", string_upper, ""},
    {0},
};
