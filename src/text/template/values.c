/* A template's values, and what Python's operators do with them. */
#include "text/template/engine.h"

#include "base/checked.h"
#include "base/text.h"
#include "text/unicode.h"

#include <math.h>

value new_collection(engine *run, value_kind kind) {
    return (value){.kind = kind, .items = engine_allocate(run, 1, sizeof(collection))};
}

static value *enlarged(engine *run, const value *old, size_t count, size_t capacity) {
    value *larger = engine_allocate(run, capacity, sizeof *larger);
    return count ? memcpy(larger, old, count * sizeof *larger) : larger;
}

void collection_add(engine *run, value list, value item) {
    collection *items = list.items;
    if (items->count == items->capacity) {
        items->capacity = size_max(2 * items->capacity, 2);
        items->values = enlarged(run, items->values, items->count, items->capacity);
        if (!is_sequence(list))
            items->keys = enlarged(run, items->keys, items->count, items->capacity);
    }
    items->values[items->count++] = item;
}

size_t collection_find(engine *run, const collection *dict, value key) {
    size_t at = 0;
    while (at < dict->count && !values_equal(run, dict->keys[at], key))
        at++;
    return at;
}

void collection_put(engine *run, value dict, value key, value item) {
    size_t at = collection_find(run, dict.items, key);
    if (at == dict.items->count)
        collection_add(run, dict, item);
    dict.items->keys[at] = key;
    dict.items->values[at] = item;
}

static value copy_string(engine *run, const char *bytes, size_t size, text_origin origin) {
    builder out = {0};
    builder_add_as(run, &out, (text_view){bytes, size}, origin);
    return builder_end(&out);
}

value value_from_json(engine *run, json_t *json, text_origin origin) {
    if (json_is_string(json))
        return copy_string(run, json_string_value(json), json_string_length(json), origin);
    if (json_is_number(json))
        return json_is_integer(json) ? integer(json_integer_value(json))
                                     : (value){.kind = VALUE_FLOAT, .real = json_real_value(json)};
    if (!json_is_array(json) && !json_is_object(json))
        return json_is_boolean(json) ? boolean(json_is_true(json)) : NONE;
    engine_enter(run);
    value result = new_collection(run, json_is_array(json) ? VALUE_LIST : VALUE_DICT);
    for (size_t i = 0; i < json_array_size(json); i++)
        collection_add(run, result, value_from_json(run, json_array_get(json, i), origin));
    const char *key;
    json_t *member;
    json_object_foreach (json, key, member) {
        collection_add(run, result, value_from_json(run, member, origin));
        result.items->keys[result.items->count - 1] = copy_string(run, key, strlen(key), origin);
    }
    engine_leave(run);
    return result;
}

const char *kind_name(value x) {
    static const char *const names[] = {
        "an undefined value", "none",   "a boolean", "an integer", "a float", "a string", "a list", "a tuple", "a dict",
        "a namespace",        "a loop", "a macro"};
    return names[x.kind];
}

value require_defined(engine *run, value x) {
    if (x.kind == VALUE_UNDEFINED && x.string.text.size)
        engine_refuse(run, "'%.*s' is undefined", (int)size_min(x.string.text.size, 100), x.string.text.bytes);
    if (x.kind == VALUE_UNDEFINED)
        engine_refuse(run, "a value is undefined");
    return x;
}

traced_text require_string(engine *run, value x) {
    if (require_defined(run, x).kind != VALUE_STRING)
        engine_refuse(run, "a string is needed, not %s", kind_name(x));
    engine_scan(run, x.string.text.size);
    return x.string;
}

int64_t require_integer(engine *run, value x) {
    if (!is_whole(require_defined(run, x)))
        engine_refuse(run, "an integer is needed, not %s", kind_name(x));
    return x.integer;
}

bool is_true(value x) {
    if (is_number(x))
        return real_of(x) != 0;
    if (is_sequence(x) || x.kind == VALUE_DICT)
        return x.items->count || x.items->is_lazy;
    return x.kind == VALUE_STRING ? x.string.text.size > 0 : !is_absent(x);
}

bool values_equal(engine *run, value a, value b) {
    engine_spend(run, 1);
    if (is_number(a) && is_number(b))
        return is_whole(a) && is_whole(b) ? a.integer == b.integer : real_of(a) == real_of(b);
    if (a.kind != b.kind || is_absent(a))
        return a.kind == b.kind;
    if (a.kind == VALUE_STRING)
        return a.string.text.size == b.string.text.size && values_compare(run, a, b) == 0;
    if (a.items == b.items || (!is_sequence(a) && a.kind != VALUE_DICT) || a.items->count != b.items->count)
        return a.items == b.items;
    engine_enter(run);
    bool same = true;
    for (size_t i = 0; same && i < a.items->count; i++) {
        size_t at = is_sequence(a) ? i : collection_find(run, b.items, a.items->keys[i]);
        same = at < b.items->count && values_equal(run, a.items->values[i], b.items->values[at]);
    }
    engine_leave(run);
    return same;
}

int values_compare(engine *run, value a, value b) {
    if (is_whole(a) && is_whole(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    if (is_number(require_defined(run, a)) && is_number(require_defined(run, b)))
        return (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    if (a.kind != b.kind || (a.kind != VALUE_STRING && !is_sequence(a)))
        engine_refuse(run, "%s and %s have no order", kind_name(a), kind_name(b));
    size_t sizes[] = {is_sequence(a) ? a.items->count : a.string.text.size,
                      is_sequence(b) ? b.items->count : b.string.text.size};
    size_t common = size_min(sizes[0], sizes[1]);
    engine_scan(run, common);
    engine_enter(run);
    int order = is_sequence(a) ? 0 : memcmp(a.string.text.bytes, b.string.text.bytes, common);
    for (size_t i = 0; is_sequence(a) && !order && i < common; i++)
        if (!values_equal(run, a.items->values[i], b.items->values[i]))
            order = values_compare(run, a.items->values[i], b.items->values[i]);
    engine_leave(run);
    return order ? order : (sizes[0] > sizes[1]) - (sizes[0] < sizes[1]);
}

size_t string_find(engine *run, text_view text, text_view part, size_t from) {
    const char *found =
        part.size ? memmem(text.bytes + from, text.size - from, part.bytes, part.size) : text.bytes + from;
    engine_scan(run, part.size + (found ? (size_t)(found - text.bytes) : text.size) - from);
    return found ? (size_t)(found - text.bytes) : SIZE_MAX;
}

bool value_contains(engine *run, value container, value item) {
    if (container.kind == VALUE_STRING)
        return string_find(run, container.string.text, require_string(run, item).text, 0) != SIZE_MAX;
    collection items = value_items(run, container);
    items.keys = items.values;
    return collection_find(run, &items, item) < items.count;
}

size_t value_length(engine *run, value x) {
    return x.kind == VALUE_STRING ? unicode_count(require_string(run, x).text) : value_items(run, x).count;
}

collection value_items(engine *run, value x) {
    if (is_sequence(x) || x.kind == VALUE_DICT)
        return (collection){.values = is_sequence(x) ? x.items->values : x.items->keys, .count = x.items->count};
    if (x.kind != VALUE_STRING && x.kind != VALUE_UNDEFINED)
        engine_refuse(run, "%s has no items", kind_name(x));
    value characters = new_collection(run, VALUE_LIST);
    for (size_t start = 0, end = 0; x.kind == VALUE_STRING && start < x.string.text.size; start = end) {
        unicode_next(x.string.text, &end);
        collection_add(run, characters, string(traced_between(x.string, start, end)));
    }
    return *characters.items;
}

static value loop_item(engine *run, const collection *loop, value key) {
    int64_t index = (int64_t)loop->index;
    int64_t after = (int64_t)loop->count - index - 1;
    const struct {
        const char *name;
        value content;
    } facts[] = {{"first", boolean(!index)},
                 {"index", integer(index + 1)},
                 {"index0", integer(index)},
                 {"last", boolean(!after)},
                 {"length", integer((int64_t)loop->count)},
                 {"nextitem", after ? loop->values[index + 1] : UNDEFINED},
                 {"previtem", index ? loop->values[index - 1] : UNDEFINED},
                 {"revindex", integer(after + 1)},
                 {"revindex0", integer(after)}};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (values_equal(run, key, literal(facts[i].name)))
            return facts[i].content;
    text_view name = require_string(run, key).text;
    engine_fail(run, RABBET_UNSUPPORTED, "rabbet lacks loop.%.*s", (int)size_min(name.size, 100), name.bytes);
}

value value_item(engine *run, value x, value key) {
    value missing = {.kind = VALUE_UNDEFINED, .string.text = key.kind == VALUE_STRING ? key.string.text : view_of("")};
    if (require_defined(run, x).kind == VALUE_LOOP)
        return loop_item(run, x.items, key);
    if (x.kind == VALUE_DICT || x.kind == VALUE_NAMESPACE) {
        size_t at = collection_find(run, x.items, key);
        return at < x.items->count ? x.items->values[at] : missing;
    }
    if (!is_whole(key) || (!is_sequence(x) && x.kind != VALUE_STRING))
        return missing;
    int64_t count = (int64_t)value_length(run, x);
    int64_t index = key.integer < 0 ? key.integer + count : key.integer;
    if (index < 0 || index >= count)
        return missing;
    return is_sequence(x) ? x.items->values[index] : value_slice(run, x, integer(index), integer(index + 1), NONE);
}

static int64_t slice_bound(engine *run, value given, int64_t count, bool is_backwards, int64_t otherwise) {
    if (given.kind == VALUE_NONE)
        return otherwise;
    int64_t bound = require_integer(run, given);
    bound += bound < 0 ? count : 0;
    return bound < 0 ? -is_backwards : bound >= count ? count - is_backwards : bound;
}

value value_slice(engine *run, value x, value start, value stop, value step) {
    if (!is_sequence(require_defined(run, x)) && x.kind != VALUE_STRING)
        engine_refuse(run, "%s cannot be sliced", kind_name(x));
    int64_t count = (int64_t)value_length(run, x);
    int64_t stride = step.kind == VALUE_NONE ? 1 : require_integer(run, step);
    if (!stride)
        engine_refuse(run, "the step of a slice is 0");
    stride = stride > count ? count + 1 : stride < -count ? -count - 1 : stride;
    int64_t first = slice_bound(run, start, count, stride < 0, stride < 0 ? count - 1 : 0);
    int64_t end = slice_bound(run, stop, count, stride < 0, stride < 0 ? -1 : count);
    if (x.kind == VALUE_STRING && stride == 1) {
        size_t from = 0;
        for (int64_t i = 0; i < first; i++)
            unicode_next(x.string.text, &from);
        size_t to = from;
        for (int64_t i = first; i < end; i++)
            unicode_next(x.string.text, &to);
        return string(traced_between(x.string, from, to));
    }
    collection items = value_items(run, x);
    value result = new_collection(run, is_sequence(x) ? x.kind : VALUE_LIST);
    for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride)
        collection_add(run, result, items.values[i]);
    return is_sequence(x) ? result : join_items(run, *result.items, literal("").string);
}

static value calculate(engine *run, const char *symbol, value a, value b) {
    bool divides = symbol[0] == '/' || symbol[0] == '%';
    if (divides && real_of(b) == 0)
        engine_refuse(run, "it divides by zero");
    bool is_power = strcmp(symbol, "**") == 0;
    if (!is_whole(a) || !is_whole(b) || strcmp(symbol, "/") == 0 || (is_power && b.integer < 0)) {
        double x = real_of(a);
        double y = real_of(b);
        double quotient = divides ? x / y : 0;
        return (value){.kind = VALUE_FLOAT,
                       .real = is_power           ? pow(x, y)
                               : symbol[0] == '+' ? x + y
                               : symbol[0] == '-' ? x - y
                               : symbol[0] == '*' ? x * y
                               : symbol[0] == '%' ? x - floor(quotient) * y
                               : symbol[1]        ? floor(quotient)
                                                  : quotient};
    }
    int64_t result = 1;
    bool overflows = false;
    for (int64_t i = 0; is_power && !overflows && i < b.integer; i++, engine_spend(run, 1))
        overflows = __builtin_mul_overflow(result, a.integer, &result);
    if (divides && !(overflows = a.integer == INT64_MIN && b.integer == -1)) {
        /* Python rounds a quotient down, and C towards zero. */
        bool rounds_up = a.integer % b.integer && (a.integer < 0) != (b.integer < 0);
        result =
            symbol[0] == '%' ? a.integer % b.integer + (rounds_up ? b.integer : 0) : a.integer / b.integer - rounds_up;
    } else if (!divides && !is_power) {
        overflows = symbol[0] == '+'   ? __builtin_add_overflow(a.integer, b.integer, &result)
                    : symbol[0] == '-' ? __builtin_sub_overflow(a.integer, b.integer, &result)
                                       : __builtin_mul_overflow(a.integer, b.integer, &result);
    }
    if (overflows)
        engine_fail(run, RABBET_LIMIT_EXCEEDED, "an integer does not fit 64 bits");
    return integer(result);
}

/* `count` copies of a string or a sequence, and then `last`, which is of the same kind or undefined. */
static value repeat(engine *run, value x, int64_t count, value last) {
    builder out = {0};
    value result = is_sequence(x) ? new_collection(run, x.kind) : x;
    for (int64_t i = 0; i <= count || i == 0; i++) {
        value part = i < count ? x : last;
        engine_spend(run, 1);
        if (part.kind == VALUE_STRING)
            builder_add(run, &out, part.string);
        for (size_t j = 0; is_sequence(part) && j < part.items->count; j++)
            collection_add(run, result, part.items->values[j]);
    }
    return is_sequence(x) ? result : builder_end(&out);
}

static value concatenate(engine *run, traced_text first, traced_text second) {
    builder *sum = run->sums;
    bool is_found = false;
    for (builder *each = run->sums; !is_found && each < run->sums + COUNT_OF(run->sums); each++) {
        is_found = each->bytes == first.text.bytes && each->size == first.text.size;
        sum = is_found || each->size < sum->size ? each : sum;
    }
    if (!is_found) {
        *sum = (builder){0};
        builder_add(run, sum, first);
    }
    builder_add(run, sum, second);
    return builder_end(sum);
}

value value_operate(engine *run, const char *symbol, value a, value b) {
    if (strcmp(symbol, "in") == 0)
        return boolean(value_contains(run, b, a));
    if (symbol[0] == '=' || symbol[0] == '!')
        return boolean(values_equal(run, a, b) == (symbol[0] == '='));
    if (symbol[0] == '<' || symbol[0] == '>') {
        int order = values_compare(run, a, b);
        return boolean(order ? (order < 0) == (symbol[0] == '<') : symbol[1] == '=');
    }
    if (symbol[0] == '~' || (symbol[0] == '+' && a.kind == VALUE_STRING && b.kind == VALUE_STRING))
        return concatenate(run, value_to_text(run, a), value_to_text(run, b));
    require_defined(run, a);
    if (is_number(require_defined(run, b)) && is_number(a))
        return calculate(run, symbol, a, b);
    if (strcmp(symbol, "*") == 0 && is_whole(a))
        return value_operate(run, symbol, b, a);
    bool can_repeat = a.kind == VALUE_STRING || is_sequence(a);
    if (can_repeat && symbol[0] == '+' && a.kind == b.kind)
        return repeat(run, a, 1, b);
    if (can_repeat && strcmp(symbol, "*") == 0 && is_whole(b))
        return repeat(run, a, b.integer, UNDEFINED);
    engine_refuse(run, "'%s' does not take %s and %s", symbol, kind_name(a), kind_name(b));
}
