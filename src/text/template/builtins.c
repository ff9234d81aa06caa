/* Calling a builtin by name; and the tests and global functions, which are too short to need files. */
#include "text/template/engine.h"

#include "base/checked.h"

#include <locale.h>
#include <time.h>
#if defined(__APPLE__)
#include <xlocale.h>
#endif

enum {
    /** As in Jinja's sandbox. */
    LONGEST_RANGE = 100000
};

static void bind_arguments(const builtin *row, call *with) {
    const collection *positional = with->positional.items;
    size_t bound = 0;
    const char *name = row->parameters;
    for (size_t i = 0; *name; i++) {
        size_t size = strcspn(name, " ");
        size_t at = collection_find(with->run, with->keywords.items, string((traced_text){.text = {name, size}}));
        if (i < positional->count || at < with->keywords.items->count) {
            with->args[i] = i < positional->count ? positional->values[i] : with->keywords.items->values[at];
            bound++;
        }
        name += size + (name[size] == ' ');
    }
    if (bound < positional->count + with->keywords.items->count)
        engine_fail(with->run, RABBET_UNSUPPORTED, "'%s' is given an argument that rabbet does not know", row->name);
}

value builtin_call(const builtin *table, const char *role, text_view name, call with) {
    for (const builtin *row = table; row->name; row++) {
        if (!view_equals(name, row->name))
            continue;
        if (row->parameters)
            bind_arguments(row, &with);
        engine_enter(with.run);
        value result = row->apply(&with);
        engine_leave(with.run);
        return result;
    }
    engine_fail(with.run, RABBET_UNSUPPORTED, "rabbet lacks the %s '%.*s'", role, (int)size_min(name.size, 100),
                name.bytes);
}

#define TEST(name, condition)                    \
    static value test_##name(const call *with) { \
        value x = with->self;                    \
        return boolean(condition);               \
    }
#define COMPARISON(name, symbol) TEST(name, is_true(value_operate(with->run, symbol, x, with->args[0])))

TEST(boolean, x.kind == VALUE_BOOLEAN)
TEST(defined, x.kind != VALUE_UNDEFINED)
TEST(divisible, !is_true(value_operate(with->run, "%", x, with->args[0])))
TEST(even, require_integer(with->run, x) % 2 == 0)
TEST(false, x.kind == VALUE_BOOLEAN && !x.integer)
TEST(float, x.kind == VALUE_FLOAT)
TEST(integer, x.kind == VALUE_INTEGER)
/* Jinja's undefined value has a length and items too. */
TEST(iterable, x.kind == VALUE_UNDEFINED || (x.kind >= VALUE_STRING && x.kind <= VALUE_DICT))
TEST(mapping, x.kind == VALUE_DICT)
TEST(none, x.kind == VALUE_NONE)
TEST(number, is_number(x))
TEST(odd, require_integer(with->run, x) % 2 != 0)
TEST(same, x.kind == with->args[0].kind && values_equal(with->run, x, with->args[0]))
TEST(string, x.kind == VALUE_STRING)
TEST(true, x.kind == VALUE_BOOLEAN && x.integer)
TEST(undefined, x.kind == VALUE_UNDEFINED)
COMPARISON(equal, "==")
COMPARISON(unequal, "!=")
COMPARISON(greater, ">")
COMPARISON(less, "<")
COMPARISON(at_least, ">=")
COMPARISON(at_most, "<=")
COMPARISON(in, "in")

const builtin tests[] = {
    {"!=", test_unequal, "other"},
    {"==", test_equal, "other"},
    {"boolean", test_boolean, ""},
    {"defined", test_defined, ""},
    {"divisibleby", test_divisible, "num"},
    {"eq", test_equal, "other"},
    {"equalto", test_equal, "other"},
    {"even", test_even, ""},
    {"false", test_false, ""},
    {"float", test_float, ""},
    {"ge", test_at_least, "other"},
    {"gt", test_greater, "other"},
    {"in", test_in, "seq"},
    {"integer", test_integer, ""},
    {"iterable", test_iterable, ""},
    {"le", test_at_most, "other"},
    {"lt", test_less, "other"},
    {"mapping", test_mapping, ""},
    {"ne", test_unequal, "other"},
    {"none", test_none, ""},
    {"number", test_number, ""},
    {"odd", test_odd, ""},
    {"sameas", test_same, "other"},
    {"sequence", test_iterable, ""},
    {"string", test_string, ""},
    {"true", test_true, ""},
    {"undefined", test_undefined, ""},
    {0},
};

static value make_dict(const call *with) {
    value result = new_collection(with->run, VALUE_DICT);
    value sources[] = {with->positional.items->count ? with->positional.items->values[0] : UNDEFINED, with->keywords};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        collection pairs = *dict_items(&(call){.run = with->run, .self = sources[i]}).items;
        for (size_t j = 0; j < pairs.count; j++)
            collection_put(with->run, result, pairs.values[j].items->values[0], pairs.values[j].items->values[1]);
    }
    return result;
}

static value make_namespace(const call *with) {
    return (value){.kind = VALUE_NAMESPACE, .items = make_dict(with).items};
}

static value raise_exception(const call *with) {
    text_view message = value_to_text(with->run, with->args[0]).text;
    engine_refuse(with->run, "it refuses these messages: %.*s", (int)size_min(message.size, 900), message.bytes);
}

static value range(const call *with) {
    bool has_start = !is_absent(with->args[1]);
    int64_t stop = require_integer(with->run, with->args[has_start]);
    int64_t step = is_absent(with->args[2]) ? 1 : require_integer(with->run, with->args[2]);
    if (!step)
        engine_refuse(with->run, "the step of a range is 0");
    value result = new_collection(with->run, VALUE_LIST);
    for (int64_t i = has_start ? require_integer(with->run, with->args[0]) : 0; step > 0 ? i < stop : i > stop;) {
        if (result.items->count == LONGEST_RANGE)
            engine_fail(with->run, RABBET_LIMIT_EXCEEDED, "a range is longer than the limit of %d", LONGEST_RANGE);
        collection_add(with->run, result, integer(i));
        if (__builtin_add_overflow(i, step, &i))
            break;
    }
    return result;
}

/* In English, whatever the host's locale. */
static value format_now(const call *with) {
    text_view given = require_string(with->run, with->args[0]).text;
    char *format = memcpy(engine_allocate(with->run, given.size + 1, 1), given.bytes, given.size);
    char text[256];
    struct tm now;
    engine_spend(with->run, 100);
    locale_t english = newlocale(LC_TIME_MASK, "C", (locale_t)0);
    size_t size =
        english && localtime_r(&(time_t){time(NULL)}, &now) ? strftime_l(text, sizeof text, format, &now, english) : 0;
    if (english)
        freelocale(english);
    builder out = {0};
    builder_add_as(with->run, &out, (text_view){text, size}, ORIGIN_DATA);
    return builder_end(&out);
}

const builtin functions[] = {
    {"dict", make_dict, NULL},
    {"namespace", make_namespace, NULL},
    {"raise_exception", raise_exception, "message"},
    {"range", range, "start stop step"},
    {"strftime_now", format_now, "format"},
    {0},
};
