/* The methods of strings, lists and dicts. */
#include "text/template/engine.h"

#include "text/unicode.h"

#include <ctype.h>

static bool is_python_space(int32_t code) {
    return unicode_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

/* Whether the character between the two places is one of `characters`, or without those a space. */
static bool is_stripped(engine *run, text_view text, size_t start, size_t end, value characters) {
    if (is_absent(characters))
        return is_python_space(unicode_next(text, &start));
    return string_find(run, require_string(run, characters).text, view_between(text, start, end), 0) != SIZE_MAX;
}

static value strip_ends(const call *with, bool at_start, bool at_end) {
    traced_text whole = require_string(with->run, string(value_to_text(with->run, with->self)));
    size_t start = 0;
    size_t end = whole.text.size;
    for (size_t next = 0; at_start && start < end; start = next) {
        unicode_next(whole.text, &next);
        if (!is_stripped(with->run, whole.text, start, next, with->args[0]))
            break;
    }
    for (size_t next = end; at_end && start < end; end = next) {
        unicode_previous(whole.text, &next);
        if (!is_stripped(with->run, whole.text, next, end, with->args[0]))
            break;
    }
    return string(traced_between(whole, start, end));
}

value string_strip(const call *with) {
    return strip_ends(with, true, true);
}

static value strip_start(const call *with) {
    return strip_ends(with, true, false);
}

static value strip_end(const call *with) {
    return strip_ends(with, false, true);
}

static value has_affix(const call *with, bool at_end) {
    text_view text = with->self.string.text;
    collection choices =
        is_sequence(with->args[0]) ? *with->args[0].items : (collection){.values = (value *)with->args, .count = 1};
    for (size_t i = 0; i < choices.count; i++) {
        text_view affix = require_string(with->run, choices.values[i]).text;
        if (affix.size <= text.size &&
            view_starts_with(view_between(text, at_end ? text.size - affix.size : 0, text.size), affix))
            return boolean(true);
    }
    return boolean(false);
}

static value starts_with(const call *with) {
    return has_affix(with, false);
}

static value ends_with(const call *with) {
    return has_affix(with, true);
}

static size_t skip_while(text_view text, size_t at, bool spaces) {
    for (size_t next = at; at < text.size && is_python_space(unicode_next(text, &next)) == spaces;)
        at = next;
    return at;
}

static value split_text(engine *run, traced_text whole, value separator, value most) {
    value parts = new_collection(run, VALUE_LIST);
    text_view text = whole.text;
    uint64_t splits = is_absent(most) ? UINT64_MAX : (uint64_t)require_integer(run, most);
    if (is_absent(separator)) {
        for (size_t at = skip_while(text, 0, true), end; at < text.size; at = skip_while(text, end, true)) {
            end = splits-- ? skip_while(text, at, false) : text.size;
            collection_add(run, parts, string(traced_between(whole, at, end)));
        }
        return parts;
    }
    text_view mark = require_string(run, separator).text;
    if (!mark.size)
        engine_refuse(run, "the text to look for is empty");
    for (size_t at = 0, end = 0; end != SIZE_MAX; at = end + mark.size) {
        end = splits-- ? string_find(run, text, mark, at) : SIZE_MAX;
        collection_add(run, parts, string(traced_between(whole, at, end == SIZE_MAX ? text.size : end)));
    }
    return parts;
}

static value split(const call *with) {
    return split_text(with->run, require_string(with->run, with->self), with->args[0], with->args[1]);
}

value join_items(engine *run, collection items, traced_text separator) {
    builder out = {0};
    engine_spend(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        builder_add(run, &out, i ? separator : literal("").string);
        print_text(run, &out, items.values[i]);
    }
    return builder_end(&out);
}

static value join(const call *with) {
    return join_items(with->run, value_items(with->run, with->args[0]), with->self.string);
}

value string_replace(const call *with) {
    engine *run = with->run;
    value parts =
        split_text(run, value_to_text(run, with->self), string(value_to_text(run, with->args[0])), with->args[2]);
    return join_items(run, *parts.items, value_to_text(run, with->args[1]));
}

static value find(const call *with) {
    text_view text = with->self.string.text;
    size_t at = string_find(with->run, text, require_string(with->run, with->args[0]).text, 0);
    return integer(at == SIZE_MAX ? -1 : (int64_t)unicode_count(view_between(text, 0, at)));
}

typedef enum letter_case {
    CASE_LOWER,
    CASE_UPPER,
    CASE_FIRST_UPPER,
    CASE_WORDS_UPPER,
    CASE_SPACED_WORDS_UPPER
} letter_case;

static value change_case(const call *with, letter_case wanted) {
    traced_text whole = value_to_text(with->run, with->self);
    builder out = {0};
    bool is_in_word = false;
    for (size_t start = 0, end = 0; start < whole.text.size; start = end) {
        int32_t code = unicode_next(whole.text, &end);
        bool is_upper = wanted == CASE_UPPER || (wanted == CASE_FIRST_UPPER && !start) ||
                        (wanted >= CASE_WORDS_UPPER && !is_in_word);
        uint8_t bytes[4];
        size_t size = (size_t)utf8proc_encode_char(is_upper ? utf8proc_toupper(code) : utf8proc_tolower(code), bytes);
        builder_add_as(with->run, &out,
                       is_upper && code == 0xdf ? view_of(wanted == CASE_UPPER ? "SS" : "Ss")
                                                : (text_view){(char *)bytes, size},
                       origin_at(whole, start));
        is_in_word = wanted == CASE_WORDS_UPPER
                         ? utf8proc_toupper(code) != utf8proc_tolower(code)
                         : !is_python_space(code) && !(code && strchr("-({[<", whole.text.bytes[start]));
    }
    return builder_end(&out);
}

value string_lower(const call *with) {
    return change_case(with, CASE_LOWER);
}

value string_upper(const call *with) {
    return change_case(with, CASE_UPPER);
}

value string_capitalize(const call *with) {
    return change_case(with, CASE_FIRST_UPPER);
}

value title_filter(const call *with) {
    return change_case(with, CASE_SPACED_WORDS_UPPER);
}

static value string_title(const call *with) {
    return change_case(with, CASE_WORDS_UPPER);
}

/* Fields are {}, {0} or {name}, with no format of their own. */
static value format(const call *with) {
    traced_text whole = require_string(with->run, with->self);
    const char *text = whole.text.bytes;
    builder out = {0};
    int64_t next = 0;
    for (size_t at = 0; at < whole.text.size; at++) {
        bool is_doubled = (text[at] == '{' || text[at] == '}') && at + 1 < whole.text.size && text[at + 1] == text[at];
        if (text[at] != '{' || is_doubled) {
            builder_add(with->run, &out, traced_between(whole, at, at + 1));
            at += is_doubled;
            continue;
        }
        size_t end = string_find(with->run, whole.text, view_of("}"), at);
        if (end == SIZE_MAX)
            engine_refuse(with->run, "a field of a format is not closed");
        bool is_numbered = end == at + 2 && isdigit((uint8_t)text[at + 1]);
        value field = end == at + 1 || is_numbered
                          ? value_item(with->run, with->positional, integer(is_numbered ? text[at + 1] - '0' : next++))
                          : value_item(with->run, with->keywords, string(traced_between(whole, at + 1, end)));
        print_text(with->run, &out, require_defined(with->run, field));
        at = end;
    }
    return builder_end(&out);
}

const builtin string_methods[] = {
    {"capitalize", string_capitalize, ""},
    {"endswith", ends_with, "suffix"},
    {"find", find, "sub"},
    {"format", format, NULL},
    {"join", join, "iterable"},
    {"lower", string_lower, ""},
    {"lstrip", strip_start, "chars"},
    {"replace", string_replace, "old new count"},
    {"rstrip", strip_end, "chars"},
    {"split", split, "sep maxsplit"},
    {"startswith", starts_with, "prefix"},
    {"strip", string_strip, "chars"},
    {"title", string_title, ""},
    {"upper", string_upper, ""},
    {0},
};

static value append(const call *with) {
    collection_add(with->run, with->self, with->args[0]);
    return NONE;
}

/* Into new arrays, since a loop may be going through the old ones. */
static value remove_at(engine *run, value container, size_t at) {
    collection old = *container.items;
    *container.items = (collection){0};
    for (size_t i = 0; i < old.count; i++)
        if (i != at && old.keys)
            collection_put(run, container, old.keys[i], old.values[i]);
        else if (i != at)
            collection_add(run, container, old.values[i]);
    return old.values[at];
}

static value pop_item(const call *with) {
    int64_t count = (int64_t)with->self.items->count;
    int64_t index = is_absent(with->args[0]) ? -1 : require_integer(with->run, with->args[0]);
    if (index < -count || index >= count)
        engine_refuse(with->run, "the list has no such item to pop");
    return remove_at(with->run, with->self, (size_t)(index < 0 ? index + count : index));
}

const builtin list_methods[] = {{"append", append, "object"}, {"pop", pop_item, "index"}, {0}};

static value get(const call *with) {
    size_t at = collection_find(with->run, with->self.items, with->args[0]);
    return at < with->self.items->count        ? with->self.items->values[at]
           : with->positional.items->count > 1 ? with->args[1]
                                               : NONE;
}

static value pop_key(const call *with) {
    size_t at = collection_find(with->run, with->self.items, with->args[0]);
    if (at == with->self.items->count && with->positional.items->count < 2)
        engine_refuse(with->run, "the dict has no such key to pop");
    return at < with->self.items->count ? remove_at(with->run, with->self, at) : with->args[1];
}

static value list_of(engine *run, const value *items, size_t count) {
    value list = new_collection(run, VALUE_LIST);
    for (size_t i = 0; i < count; i++)
        collection_add(run, list, items[i]);
    return list;
}

static value dict_keys(const call *with) {
    return list_of(with->run, with->self.items->keys, with->self.items->count);
}

static value dict_values(const call *with) {
    return list_of(with->run, with->self.items->values, with->self.items->count);
}

value dict_items(const call *with) {
    if (with->self.kind != VALUE_DICT && with->self.kind != VALUE_UNDEFINED)
        engine_refuse(with->run, "a dict is needed, not %s", kind_name(with->self));
    value pairs = new_collection(with->run, VALUE_LIST);
    for (size_t i = 0; with->self.kind == VALUE_DICT && i < with->self.items->count; i++) {
        value pair = list_of(with->run, (value[]){with->self.items->keys[i], with->self.items->values[i]}, 2);
        pair.kind = VALUE_TUPLE;
        collection_add(with->run, pairs, pair);
    }
    return pairs;
}

const builtin dict_methods[] = {
    {"get", get, "key default"},     {"items", dict_items, ""},   {"keys", dict_keys, ""},
    {"pop", pop_key, "key default"}, {"values", dict_values, ""}, {0},
};
