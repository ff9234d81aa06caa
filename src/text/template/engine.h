/* What the parts of the template engine share.
 *
 * All its memory is in one arena, so a failure has nothing to free, and jumps straight back to template_render.
 */
#ifndef RABBET_TEXT_TEMPLATE_ENGINE_H
#define RABBET_TEXT_TEMPLATE_ENGINE_H

#include "text/template/template.h"

#include <setjmp.h>

/** Zero is an empty string. */
typedef struct builder {
    char *bytes;
    uint8_t *origins;
    size_t size;
    size_t capacity;
} builder;

typedef struct engine {
    arena *memory;
    size_t bytes_left;
    size_t steps_left;
    int depth_left;
    /** The longest strings that "+" has made. Adding to one appends in place, so that collecting output is linear. */
    builder sums[4];
    /** Of the template, for messages. */
    int line;
    jmp_buf escape;
    rabbet_status status;
    rabbet_error *error;
} engine;

__attribute__((format(printf, 3, 4))) _Noreturn void engine_fail(engine *run, rabbet_status status, const char *format,
                                                                 ...);
#define engine_refuse(run, ...) engine_fail(run, RABBET_INVALID_ARGUMENT, __VA_ARGS__)
/** Zeroed. */
void *engine_allocate(engine *run, size_t count, size_t size);
void engine_spend(engine *run, size_t steps);
/** For work that reads this many bytes. */
void engine_scan(engine *run, size_t size);
/** Around each call that may recur. */
void engine_enter(engine *run);
void engine_leave(engine *run);

typedef enum value_kind {
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
} value_kind;

typedef struct value {
    value_kind kind;
    union {
        /** Of a boolean too. */
        int64_t integer;
        double real;
        /** An undefined value has the name that was looked for, if any. */
        traced_text string;
        /** A loop has the items that it goes through. */
        struct collection *items;
        const struct syntax *macro;
    };
} value;

/** The items of a list or a tuple, or the keys and values of a dict or a namespace, in order. */
typedef struct collection {
    value *keys;
    value *values;
    size_t count;
    size_t capacity;
    /** For a loop. */
    size_t index;
    /** Jinja makes it a generator, which is true even if it is empty. */
    bool is_lazy;
} collection;

#define UNDEFINED ((value){.kind = VALUE_UNDEFINED})
#define NONE ((value){.kind = VALUE_NONE})

static inline value boolean(bool truth) {
    return (value){.kind = VALUE_BOOLEAN, .integer = truth};
}

static inline value integer(int64_t number) {
    return (value){.kind = VALUE_INTEGER, .integer = number};
}

static inline value string(traced_text text) {
    return (value){.kind = VALUE_STRING, .string = text};
}

/** Within the engine, a string without origins is all the template's. */
static inline value literal(const char *text) {
    return string((traced_text){.text = view_of(text)});
}

static inline bool is_whole(value x) {
    return x.kind == VALUE_BOOLEAN || x.kind == VALUE_INTEGER;
}

static inline bool is_number(value x) {
    return is_whole(x) || x.kind == VALUE_FLOAT;
}

static inline bool is_sequence(value x) {
    return x.kind == VALUE_LIST || x.kind == VALUE_TUPLE;
}

/** An argument that was left out, or given as none. */
static inline bool is_absent(value x) {
    return x.kind == VALUE_UNDEFINED || x.kind == VALUE_NONE;
}

static inline double real_of(value x) {
    return x.kind == VALUE_FLOAT ? x.real : (double)x.integer;
}

void builder_add(engine *run, builder *out, traced_text text);
void builder_add_as(engine *run, builder *out, text_view text, uint8_t origin);
void builder_add_literal(engine *run, builder *out, const char *text);
value builder_end(const builder *out);

static inline uint8_t origin_at(traced_text text, size_t at) {
    return text.origins ? text.origins[at] : ORIGIN_TEMPLATE;
}

/* Values, with Python's meanings. */

value new_collection(engine *run, value_kind kind);
void collection_add(engine *run, value list, value item);
void collection_put(engine *run, value dict, value key, value item);
/** The place of a key, or the count if it has none. */
size_t collection_find(engine *run, const collection *dict, value key);
value value_from_json(engine *run, json_t *json, text_origin origin);

const char *kind_name(value x);
/** Fails unless it is defined. */
value require_defined(engine *run, value x);
traced_text require_string(engine *run, value x);
int64_t require_integer(engine *run, value x);
bool is_true(value x);
bool values_equal(engine *run, value a, value b);
int values_compare(engine *run, value a, value b);
bool value_contains(engine *run, value container, value item);
size_t value_length(engine *run, value x);
/** What a loop over it gives. The caller must not change the result. */
collection value_items(engine *run, value x);
/** For both x.key and x[key]. */
value value_item(engine *run, value x, value key);
value value_slice(engine *run, value x, value start, value stop, value step);
/** `symbol` is an arithmetic operator or a comparison. */
value value_operate(engine *run, const char *symbol, value a, value b);
/** The place of `part` from `from` on, or SIZE_MAX. */
size_t string_find(engine *run, text_view text, text_view part, size_t from);

/** As Python's str. */
void print_text(engine *run, builder *out, value x);
traced_text value_to_text(engine *run, value x);

typedef struct json_style {
    /** A view of NULL for one line. */
    text_view indent;
    text_view after_item;
    text_view after_key;
    bool sorts_keys;
    bool is_ascii;
} json_style;

void print_json(engine *run, builder *out, value x, const json_style *style);

/* Functions, filters, tests and methods. */

enum {
    MOST_PARAMETERS = 4
};

typedef struct call {
    engine *run;
    /** What is filtered, tested, or has the method. */
    value self;
    /** A list and a dict. */
    value positional;
    value keywords;
    /** By the builtin's parameters. Those that were not given are undefined. */
    value args[MOST_PARAMETERS];
} call;

typedef struct builtin {
    const char *name;
    value (*apply)(const call *with);
    /** Their names, apart by spaces. NULL for one that reads `positional` and `keywords` itself. */
    const char *parameters;
} builtin;

/* Each table ends with a row of zeros. */
extern const builtin filters[], tests[], functions[], string_methods[], list_methods[], dict_methods[];

/** `role` names the table in the message for a name that it lacks. */
value builtin_call(const builtin *table, const char *role, text_view name, call with);
/** A stable sort of a new list of `items`, by `keys`, which has as many. */
value sort_by(engine *run, collection items, const value *keys, bool is_reversed);

/* Filters that are also methods. */
value string_strip(const call *with);
value string_replace(const call *with);
value string_lower(const call *with);
value string_upper(const call *with);
value string_capitalize(const call *with);
/** Unlike the method, it starts a word only after a space, a hyphen or an opening bracket. */
value title_filter(const call *with);
value dict_items(const call *with);
value join_items(engine *run, collection items, traced_text separator);

#endif
