/* Rendering a template by walking its tree. */
#include "text/template/syntax.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "text/unicode.h"

enum {
    MOST_SOURCE_BYTES = 1 << 20,
    MOST_DEPTH = 400,
    /* The budgets, each with so much more for each byte of the variables. */
    LEAST_STEPS = 50 << 20,
    STEPS_FOR_A_BYTE = 32,
    LEAST_BYTES = 128 << 20,
    BYTES_FOR_A_BYTE = 64
};

typedef struct variable {
    const char *name;
    value content;
    struct variable *next;
} variable;

/** The template has one, and so has each call of a macro and each turn of a loop. */
typedef struct scope {
    variable *variables;
    const struct scope *outer;
} scope;

typedef struct renderer {
    engine *run;
    scope *globals;
    /** Variables whose scopes have ended, so that a long loop takes no more memory than one turn. */
    variable *spare;
} renderer;

typedef enum flow {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE
} flow;

static value evaluate(renderer *self, const syntax *node, scope *names);
static flow execute(renderer *self, const syntax *statements, scope *names, builder *out);

static variable *find(renderer *self, const scope *names, const char *name) {
    variable *found = names->variables;
    for (; found && strcmp(found->name, name) != 0; found = found->next)
        engine_scan(self->run, strlen(name));
    return found;
}

static void define(renderer *self, scope *names, const char *name, value content) {
    variable *found = find(self, names, name);
    if (!found) {
        found = self->spare ? self->spare : engine_allocate(self->run, 1, sizeof *found);
        self->spare = found->next;
        *found = (variable){.name = name, .next = names->variables};
        names->variables = found;
    }
    found->content = content;
}

static void end_scope(renderer *self, scope *names) {
    while (names->variables) {
        variable *ended = names->variables;
        names->variables = ended->next;
        ended->next = self->spare;
        self->spare = ended;
    }
}

/* The name of a function or a method is a macro without a body, so that a template can ask whether it is defined. */
static value look_up_builtin(const builtin *table, const char *name) {
    for (const builtin *row = table; row && row->name; row++)
        if (strcmp(row->name, name) == 0)
            return (value){.kind = VALUE_MACRO};
    return (value){.kind = VALUE_UNDEFINED, .string.text = view_of(name)};
}

static const scope *scope_of(renderer *self, const scope *names, const char *name) {
    while (names && !find(self, names, name))
        names = names->outer;
    return names;
}

static value look_up(renderer *self, const scope *names, const char *name) {
    names = scope_of(self, names, name);
    return names ? find(self, names, name)->content : look_up_builtin(functions, name);
}

static const builtin *methods_of(value owner) {
    return owner.kind == VALUE_STRING ? string_methods
           : owner.kind == VALUE_LIST ? list_methods
           : owner.kind == VALUE_DICT ? dict_methods
                                      : NULL;
}

static void assign(renderer *self, const syntax *target, value content, scope *names) {
    engine *run = self->run;
    if (target->kind == SYNTAX_NAME) {
        define(self, names, target->name, content);
    } else if (target->kind == SYNTAX_ITEM && target->name) {
        value owner = evaluate(self, target->first, names);
        if (owner.kind != VALUE_NAMESPACE)
            engine_refuse(run, "only a namespace's attributes can be set, not those of %s", kind_name(owner));
        collection_put(run, owner, literal(target->name), content);
    } else if (target->kind == SYNTAX_COLLECTION) {
        collection items = value_items(run, content);
        size_t count = 0;
        for (const syntax *member = target->members; member; member = member->next, count++)
            if (count < items.count)
                assign(self, member, items.values[count], names);
        if (count != items.count)
            engine_refuse(run, "%zu values cannot be unpacked into %zu names", items.count, count);
    } else {
        engine_refuse(run, "this cannot be given a value");
    }
}

static call gather_arguments(renderer *self, const syntax *node, value subject, scope *names) {
    static const collection nothing;
    engine *run = self->run;
    call with = {.run = run, .self = subject};
    with.positional =
        node->members ? new_collection(run, VALUE_LIST) : (value){.kind = VALUE_LIST, .items = (collection *)&nothing};
    with.keywords =
        node->members ? new_collection(run, VALUE_DICT) : (value){.kind = VALUE_DICT, .items = (collection *)&nothing};
    for (const syntax *member = node->members; member; member = member->next) {
        value argument = evaluate(self, member, names);
        if (member->keyword)
            collection_put(run, with.keywords, literal(member->keyword), argument);
        else
            collection_add(run, with.positional, argument);
    }
    run->line = node->line;
    return with;
}

static value capture(renderer *self, const syntax *body, scope *inner) {
    builder out = {0};
    execute(self, body, inner, &out);
    end_scope(self, inner);
    return builder_end(&out);
}

/* A macro sees the variables around its definition, which is the scope that has its name. */
static value call_macro(renderer *self, const syntax *macro, const call *with, const scope *caller) {
    const scope *home = scope_of(self, caller, macro->name);
    scope inner = {.outer = home ? home : self->globals};
    const collection *positional = with->positional.items;
    const collection *keywords = with->keywords.items;
    size_t bound = 0;
    size_t index = 0;
    for (const syntax *parameter = macro->members; parameter; parameter = parameter->next, index++) {
        size_t at = collection_find(self->run, keywords, literal(parameter->name));
        bound += index < positional->count || at < keywords->count;
        define(self, &inner, parameter->name,
               index < positional->count ? positional->values[index]
               : at < keywords->count    ? keywords->values[at]
               : parameter->first        ? evaluate(self, parameter->first, &inner)
                                         : (value){.kind = VALUE_UNDEFINED, .string.text = view_of(parameter->name)});
    }
    if (bound < positional->count + keywords->count)
        engine_refuse(self->run, "the macro '%s' is given an argument that it does not take", macro->name);
    return capture(self, macro->body, &inner);
}

static value evaluate_call(renderer *self, const syntax *node, scope *names) {
    const syntax *callee = node->first;
    if (callee->kind == SYNTAX_ITEM && callee->name) {
        value owner = require_defined(self->run, evaluate(self, callee->first, names));
        const builtin *methods = methods_of(owner);
        if (!methods)
            engine_refuse(self->run, "%s has no method '%s'", kind_name(owner), callee->name);
        return builtin_call(methods, "method", view_of(callee->name), gather_arguments(self, node, owner, names));
    }
    value function = evaluate(self, callee, names);
    call with = gather_arguments(self, node, UNDEFINED, names);
    if (function.kind == VALUE_MACRO && function.macro)
        return call_macro(self, function.macro, &with, names);
    if (callee->kind != SYNTAX_NAME || (function.kind != VALUE_MACRO && function.kind != VALUE_UNDEFINED))
        engine_refuse(self->run, "%s cannot be called", kind_name(function));
    return builtin_call(functions, "function", view_of(callee->name), with);
}

static value evaluate_collection(renderer *self, const syntax *node, scope *names) {
    value result = new_collection(self->run, node->literal.kind);
    for (const syntax *member = node->members; member; member = member->next) {
        value item = evaluate(self, member, names);
        if (result.kind == VALUE_DICT) {
            member = member->next;
            collection_put(self->run, result, item, evaluate(self, member, names));
        } else {
            collection_add(self->run, result, item);
        }
    }
    return result;
}

/* For the kinds that start from the value of their `first`. */
static value evaluate_from(renderer *self, const syntax *node, value first, scope *names) {
    engine *run = self->run;
    if (node->kind == SYNTAX_IF)
        return evaluate(self, is_true(first) ? node->body : node->otherwise, names);
    if (node->kind == SYNTAX_FILTER || node->kind == SYNTAX_TEST)
        return builtin_call(node->kind == SYNTAX_TEST ? tests : filters, node->kind == SYNTAX_TEST ? "test" : "filter",
                            view_of(node->name), gather_arguments(self, node, first, names));
    if (node->kind == SYNTAX_SLICE) {
        value start = evaluate(self, node->members, names);
        value stop = evaluate(self, node->members->next, names);
        return value_slice(run, first, start, stop, evaluate(self, node->members->next->next, names));
    }
    if (node->kind == SYNTAX_ITEM) {
        value item = value_item(run, first, node->name ? literal(node->name) : evaluate(self, node->second, names));
        return node->name && item.kind == VALUE_UNDEFINED ? look_up_builtin(methods_of(first), node->name) : item;
    }
    if (!node->second)
        return boolean(!is_true(first));
    if (strcmp(node->name, "and") == 0 || strcmp(node->name, "or") == 0)
        return is_true(first) == (node->name[0] == 'o') ? first : evaluate(self, node->second, names);
    return value_operate(run, node->name, first, evaluate(self, node->second, names));
}

static value evaluate(renderer *self, const syntax *node, scope *names) {
    engine_enter(self->run);
    self->run->line = node->line;
    value result = node->kind == SYNTAX_LITERAL      ? node->literal
                   : node->kind == SYNTAX_NAME       ? look_up(self, names, node->name)
                   : node->kind == SYNTAX_COLLECTION ? evaluate_collection(self, node, names)
                   : node->kind == SYNTAX_CALL       ? evaluate_call(self, node, names)
                   : node->kind == SYNTAX_CAPTURE
                       ? capture(self, node->body, &(scope){.outer = names})
                       : evaluate_from(self, node, evaluate(self, node->first, names), names);
    engine_leave(self->run);
    return result;
}

static flow execute_loop(renderer *self, const syntax *node, scope *names, builder *out) {
    scope inner = {.outer = names};
    collection items = value_items(self->run, evaluate(self, node->second, names));
    value loop = new_collection(self->run, VALUE_LIST);
    for (size_t i = 0; node->members && i < items.count; i++) {
        assign(self, node->first, items.values[i], &inner);
        if (is_true(evaluate(self, node->members, &inner)))
            collection_add(self->run, loop, items.values[i]);
    }
    items = *loop.items = node->members ? *loop.items : items;
    loop.kind = VALUE_LOOP;
    flow next = FLOW_ON;
    for (size_t i = 0; next != FLOW_BREAK && i < items.count; i++) {
        loop.items->index = i;
        assign(self, node->first, items.values[i], &inner);
        define(self, &inner, "loop", loop);
        next = execute(self, node->body, &inner, out);
        end_scope(self, &inner);
    }
    end_scope(self, &inner);
    return items.count ? FLOW_ON : execute(self, node->otherwise, names, out);
}

static flow execute(renderer *self, const syntax *statements, scope *names, builder *out) {
    flow next = FLOW_ON;
    engine_enter(self->run);
    for (const syntax *node = statements; node && next == FLOW_ON; node = node->next) {
        engine_spend(self->run, 1);
        if (node->kind == SYNTAX_OUTPUT)
            print_text(self->run, out, evaluate(self, node->first, names));
        else if (node->kind == SYNTAX_IF)
            next =
                execute(self, is_true(evaluate(self, node->first, names)) ? node->body : node->otherwise, names, out);
        else if (node->kind == SYNTAX_FOR)
            next = execute_loop(self, node, names, out);
        else if (node->kind == SYNTAX_SET)
            assign(self, node->first, evaluate(self, node->second, names), names);
        else if (node->kind == SYNTAX_MACRO)
            define(self, names, node->name, (value){.kind = VALUE_MACRO, .macro = node});
        else
            next = node->kind == SYNTAX_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
    engine_leave(self->run);
    return next;
}

/* Some templates build a control token from the role, as in <|user|>, so a role that is one plain word is trusted. */
static value read_messages(engine *run, json_t *messages) {
    value list = new_collection(run, VALUE_LIST);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        const char *role = json_text_at(message, "role");
        value item = value_from_json(run, message, strcmp(role, "assistant") == 0 ? ORIGIN_REPLY : ORIGIN_DATA);
        if (role[0] && !role[strspn(role, "abcdefghijklmnopqrstuvwxyz_")])
            collection_put(run, item, literal("role"),
                           value_from_json(run, json_object_get(message, "role"), ORIGIN_TEMPLATE));
        collection_add(run, list, item);
    }
    return list;
}

static traced_text render(engine *run, text_view source, json_t *variables) {
    const syntax *statements = template_parse(run, template_lex(run, source));
    scope globals = {0};
    renderer self = {.run = run, .globals = &globals};
    const char *name;
    json_t *content;
    run->line = 1;
    json_object_foreach (variables, name, content)
        define(&self, &globals, name,
               strcmp(name, "messages") == 0
                   ? read_messages(run, content)
                   : value_from_json(run, content, text_ends_with(name, "_token") ? ORIGIN_TEMPLATE : ORIGIN_DATA));
    builder out = {0};
    execute(&self, statements, &globals, &out);
    return builder_end(&out).string;
}

/* The engine is the caller's, because a jump may undo changes to this function's own variables. */
static rabbet_status guard(engine *run, text_view source, json_t *variables, traced_text *out_text) {
    if (setjmp(run->escape))
        return run->status;
    *out_text = render(run, source, variables);
    return RABBET_OK;
}

rabbet_status template_render(text_view source, json_t *variables, arena *memory, traced_text *out_text,
                              rabbet_error *error) {
    if (source.size > MOST_SOURCE_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the chat template has %zu bytes; the limit is %d", source.size,
                    MOST_SOURCE_BYTES);
    TRY(unicode_require(source, "the chat template", error));
    size_t given = json_dumpb(variables, NULL, 0, JSON_COMPACT);
    engine run = {.memory = memory,
                  .bytes_left = LEAST_BYTES + BYTES_FOR_A_BYTE * given,
                  .steps_left = LEAST_STEPS + STEPS_FOR_A_BYTE * given,
                  .depth_left = MOST_DEPTH,
                  .line = 1,
                  .error = error};
    return guard(&run, source, variables, out_text);
}
