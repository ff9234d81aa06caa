/* The matcher: a backtracking search from a pattern's last node towards its inputs.
 *
 * It first matches the shape of the subgraph alone. Attributes, constants and outside uses are tested once the shape is
 * whole, which is what lets it say why a match was only nearly one.
 */
#include "onnx/pattern.h"

#include "base/checked.h"
#include "base/text.h"
#include "onnx/infer.h"
#include "tensor/dtype.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Patterns are part of the source, and a test of each shows that it fits these bounds. */
enum {
    MOST_STEPS = 32,
    MOST_NAMES = 48,
    MOST_TERMS = 16,
    LONGEST_NAME = 23,
    MOST_CASTS = 16,
    /** A model repeats its layers, and so its near misses. */
    MOST_LOGGED = 4
};

enum {
    /** The mark of a node inside a match or a near miss. A part of a pattern may resemble the whole, which is no news.
     */
    INSIDE_ANOTHER = 1 << 8
};

/** One input or output of a step. A number is given a name of its own. */
typedef struct term {
    size_t name;
    bool is_optional;
    bool allows_casts;
} term;

typedef struct parsed_step {
    const onnx_step *text;
    char domain[LONGEST_NAME + 1];
    const char *op_type;
    term outputs[MOST_TERMS];
    size_t output_count;
    term inputs[MOST_TERMS];
    size_t input_count;
} parsed_step;

typedef struct parsed_name {
    char text[LONGEST_NAME + 1];
    bool is_constant;
    /** Some step gives it. */
    bool is_inner;
    bool is_result;
} parsed_name;

typedef struct matcher {
    onnx_model *model;
    const onnx_pattern *pattern;
    void *user;
    parsed_step steps[MOST_STEPS];
    size_t step_count;
    parsed_name names[MOST_NAMES];
    size_t name_count;
    term results[MOST_TERMS];
    size_t result_count;
    /** How many nodes must match before a failure is worth a line in the log. */
    size_t near;

    /** The node that the first step is tried on. */
    onnx_node *root;
    /* Of the attempt at that node which came furthest: why it failed, how far it came, and the nodes that it matched.
     */
    char reason[256];
    size_t furthest;
    onnx_node *reached[MOST_STEPS];
} matcher;

/** The search copies this wherever it has a choice. */
struct onnx_match {
    matcher *work;
    onnx_value *values[MOST_NAMES];
    bool is_bound[MOST_NAMES];
    /** By step; NULL for the alternatives that were not taken. */
    onnx_node *nodes[MOST_STEPS];
    size_t node_count;
    onnx_node *casts[MOST_CASTS];
    size_t cast_count;
};

/** A value that must still be matched with a term. The list lives in the frames of the search. */
typedef struct goal {
    term wanted;
    onnx_value *value;
    const struct goal *next;
} goal;

static bool is_number(const char *word) {
    return isdigit((unsigned char)word[0]) || word[0] == '-';
}

static size_t find_name(const matcher *work, const char *word, size_t length) {
    size_t index = 0;
    while (index < work->name_count &&
           (strncmp(work->names[index].text, word, length) != 0 || work->names[index].text[length]))
        index++;
    return index;
}

static size_t parse_terms(matcher *work, const char *words, term *out_terms) {
    size_t count = 0;
    for (const char *word = words; *word && count < MOST_TERMS && work->name_count < MOST_NAMES;
         word += strspn(word, "? ")) {
        bool allows_casts = word[0] == '~';
        bool is_constant = word[allows_casts] == '#';
        word += allows_casts + is_constant;
        size_t length = size_min(strcspn(word, "? "), LONGEST_NAME);
        size_t name = is_number(word) ? work->name_count : find_name(work, word, length);
        if (name == work->name_count)
            memcpy(work->names[work->name_count++].text, word, length);
        work->names[name].is_constant |= is_constant;
        word += length;
        out_terms[count++] = (term){name, word[0] == '?', allows_casts};
    }
    return count;
}

static void parse(matcher *work) {
    size_t distinct = 0;
    for (const onnx_step *text = work->pattern->steps; text->outputs && work->step_count < MOST_STEPS; text++) {
        parsed_step *step = &work->steps[work->step_count++];
        const char *dot = strrchr(text->op_type, '.');
        step->text = text;
        step->op_type = dot ? dot + 1 : text->op_type;
        text_append(step->domain, sizeof step->domain, "%.*s", dot ? (int)(dot - text->op_type) : 0, text->op_type);
        step->output_count = parse_terms(work, text->outputs, step->outputs);
        step->input_count = parse_terms(work, text->inputs, step->inputs);
        distinct += !work->names[step->outputs[0].name].is_inner;
        for (size_t i = 0; i < step->output_count; i++)
            work->names[step->outputs[i].name].is_inner = true;
    }
    work->result_count = parse_terms(work, work->pattern->results, work->results);
    for (size_t i = 0; i < work->result_count; i++)
        work->names[work->results[i].name].is_result = true;
    work->near = distinct / 2 + 1;
}

void *onnx_match_user(const onnx_match *match) {
    return match->work->user;
}

onnx_value *onnx_bound(const onnx_match *match, const char *name) {
    size_t index = find_name(match->work, name, strlen(name));
    return index < match->work->name_count ? match->values[index] : NULL;
}

static const char *label_of(const onnx_node *node) {
    return node->origin[0] ? node->origin : onnx_name(onnx_output(node, 0));
}

/* Starts the reason for a failure, unless an earlier attempt came as far. */
static bool begin_reason(const onnx_match *match, size_t reach) {
    matcher *work = match->work;
    if (reach <= work->furthest)
        return false;
    memcpy(work->reached, match->nodes, sizeof work->reached);
    work->furthest = reach;
    work->reason[0] = '\0';
    return true;
}

static bool is_in_match(const onnx_match *match, const onnx_node *node) {
    for (size_t i = 0; i < match->work->step_count; i++)
        if (match->nodes[i] == node)
            return node;
    for (size_t i = 0; i < match->cast_count; i++)
        if (match->casts[i] == node)
            return true;
    return false;
}

static bool is_float_cast(const onnx_node *node) {
    const dtype_traits *from = dtype_traits_of(onnx_dtype(onnx_input(node, 0)));
    const dtype_traits *to = dtype_traits_of(onnx_dtype(onnx_output(node, 0)));
    return onnx_is(node, "", "Cast") && from && to && from->kind == DTYPE_FLOAT && to->kind == DTYPE_FLOAT &&
           from->bits >= 16 && to->bits >= 16;
}

/* The one test of whether a match may be replaced, for one of its values. An inner value vanishes, so only the match
 * may use it. A result is made anew where the last node stands, so nothing may use it before that. Returns the use
 * that stands in the way, or NULL. */
static const onnx_use *find_obstacle(const onnx_match *match, const onnx_value *value) {
    const matcher *work = match->work;
    bool is_result = false;
    for (size_t i = 0; i < work->result_count; i++)
        is_result |= match->values[work->results[i].name] == value;
    ONNX_EACH_USE (use, value)
        if (!is_in_match(match, use->node) && (!is_result || use->node->order <= work->root->order))
            return use;
    return NULL;
}

static bool is_replaceable(const onnx_match *match, char *reason, size_t capacity) {
    const matcher *work = match->work;
    for (size_t i = 0; i < work->step_count + match->cast_count; i++) {
        const onnx_node *node = i < work->step_count ? match->nodes[i] : match->casts[i - work->step_count];
        const onnx_node *source = node;
        while (i >= work->step_count && is_float_cast(source) && is_in_match(match, source))
            source = onnx_producer(source->inputs[0]);
        /* A cast of one of the pattern's inputs can stay for its other users. */
        for (size_t j = 0; is_in_match(match, source) && j < node->output_count; j++) {
            const onnx_use *obstacle = node->outputs[j] ? find_obstacle(match, node->outputs[j]) : NULL;
            if (obstacle) {
                text_append(reason, capacity, "'%.80s' is also ", onnx_name(node->outputs[j]));
                if (onnx_is_exit(obstacle->node))
                    text_append(reason, capacity, "an output");
                else
                    text_append(reason, capacity, "used by the node '%.80s'", label_of(obstacle->node));
                return false;
            }
        }
    }
    /* An input that the match itself computes would make the replacement read its own result. */
    for (size_t i = 0; i < work->name_count; i++) {
        const onnx_node *producer = onnx_producer(match->values[i]);
        if (!work->names[i].is_inner && is_in_match(match, producer) && !is_float_cast(producer)) {
            text_append(reason, capacity, "its input %s is computed inside it", work->names[i].text);
            return false;
        }
    }
    return true;
}

static bool details_fit(const onnx_match *match, char *reason, size_t capacity) {
    const matcher *work = match->work;
    for (size_t i = 0; i < work->step_count; i++)
        if (match->nodes[i] && !onnx_attributes_fit(match->nodes[i], work->steps[i].text->attributes, reason, capacity))
            return false;
    for (size_t i = 0; i < work->name_count; i++) {
        const char *name = work->names[i].text;
        const onnx_value *value = match->values[i];
        double number;
        /* A constant of a higher rank could change the shape that it is broadcast with. */
        if (value && is_number(name) &&
            (!onnx_read_scalar(value, &number) || value->shape.rank > 1 || (float)number != strtof(name, NULL))) {
            text_append(reason, capacity, "'%.80s' is not the number %s", onnx_name(value), name);
            return false;
        }
    }
    return true;
}

static void remove_unused(onnx_model *model, const onnx_match *match) {
    onnx_node *nodes[MOST_STEPS + MOST_CASTS];
    memcpy(nodes, match->nodes, sizeof match->nodes);
    memcpy(nodes + MOST_STEPS, match->casts, sizeof match->casts);
    for (bool removed = true; removed && !model->exhausted;) {
        removed = false;
        for (size_t i = 0; i < COUNT_OF(nodes); i++) {
            bool is_used = !nodes[i];
            for (size_t j = 0; !is_used && j < nodes[i]->output_count; j++)
                is_used = nodes[i]->outputs[j] && nodes[i]->outputs[j]->uses;
            if (is_used)
                continue;
            onnx_remove(model, nodes[i]);
            nodes[i] = NULL;
            removed = true;
        }
    }
}

/* The shape is whole. Replaces the match if all else fits too. */
static bool finish(const onnx_match *match) {
    matcher *work = match->work;
    char reason[sizeof work->reason] = "";
    size_t reach = MOST_STEPS + 1;
    if (details_fit(match, reason, sizeof reason) && is_replaceable(match, reason, sizeof reason)) {
        onnx_seek(work->model, work->root, work->root->origin);
        const char *refusal = work->pattern->replace(work->model, match);
        if (!refusal) {
            begin_reason(match, SIZE_MAX);
            remove_unused(work->model, match);
            return true;
        }
        text_append(reason, sizeof reason, "%s", refusal);
        reach++;
    }
    if (begin_reason(match, reach))
        memcpy(work->reason, reason, sizeof reason);
    return false;
}

static bool solve(const onnx_match *match, const goal *goals);

static bool try_step(const onnx_match *before, size_t index, onnx_node *node, const goal *rest) {
    const matcher *work = before->work;
    const parsed_step *step = &work->steps[index];
    if (!onnx_is(node, step->domain, step->op_type) || node->graph != work->root->graph || is_in_match(before, node))
        return false;
    for (size_t i = step->input_count; i < node->input_count; i++)
        if (node->inputs[i])
            return false;
    onnx_match match = *before;
    match.nodes[index] = node;
    match.node_count++;
    for (size_t i = 0; i < step->output_count; i++) {
        size_t name = step->outputs[i].name;
        if (match.is_bound[name] && match.values[name] != onnx_output(node, i))
            return false;
        match.is_bound[name] = true;
        match.values[name] = onnx_output(node, i);
    }
    bool commutes = step->input_count == 2 && onnx_is(node, "", "Add And Equal Max Min Mul Or Sum Xor");
    for (size_t swapped = 0; swapped <= commutes; swapped++) {
        goal goals[MOST_TERMS];
        for (size_t i = 0; i < step->input_count; i++)
            goals[i] = (goal){step->inputs[i], onnx_input(node, i ^ swapped),
                              i + 1 < step->input_count ? &goals[i + 1] : rest};
        if (solve(&match, step->input_count ? goals : rest))
            return true;
    }
    return false;
}

/* Matches the first goal's value itself, without looking behind a cast. */
static bool try_value(const onnx_match *match, const goal *first) {
    const matcher *work = match->work;
    size_t name = first->wanted.name;
    onnx_value *value = first->value;
    if (!value && !first->wanted.is_optional)
        return false;
    if (match->is_bound[name])
        return match->values[name] == value && solve(match, first->next);
    if (value && (work->names[name].is_constant || is_number(work->names[name].text)) && !value->constant)
        return false;
    onnx_match bound = *match;
    bound.is_bound[name] = true;
    bound.values[name] = value;
    if (!value || !work->names[name].is_inner)
        return solve(&bound, first->next);
    for (size_t i = 0; i < work->step_count; i++)
        for (size_t j = 0; j < work->steps[i].output_count; j++)
            if (work->steps[i].outputs[j].name == name && try_step(&bound, i, value->producer, first->next))
                return true;
    return false;
}

static bool solve(const onnx_match *match, const goal *goals) {
    if (!goals)
        return finish(match);
    if (try_value(match, goals))
        return true;
    matcher *work = match->work;
    onnx_node *producer = onnx_producer(goals->value);
    if (goals->wanted.allows_casts && is_float_cast(producer) && match->cast_count < MOST_CASTS) {
        onnx_match behind = *match;
        if (!is_in_match(match, producer))
            behind.casts[behind.cast_count++] = producer;
        /* In a file with a cycle, a cast may read what comes after it. */
        const onnx_node *source = onnx_producer(producer->inputs[0]);
        if (!source || source->order < producer->order)
            return solve(&behind, &(goal){goals->wanted, producer->inputs[0], goals->next});
    }
    if (begin_reason(match, match->node_count))
        text_append(work->reason, sizeof work->reason, "'%.80s', from %.80s, is not the %s of the pattern",
                    onnx_name(goals->value), producer ? producer->op_type : "no node",
                    work->names[goals->wanted.name].text);
    return false;
}

typedef struct near_miss {
    onnx_node *root;
    const char *reason;
    struct near_miss *next;
} near_miss;

/* Returns the near miss at this node, if there is one to report. */
static near_miss *try_root(matcher *work, onnx_node *root) {
    onnx_model *model = work->model;
    bool replaced = false;
    work->root = root;
    work->furthest = 0;
    for (size_t i = 0; i < work->step_count && !replaced && !model->exhausted; i++)
        if (work->steps[i].outputs[0].name == work->steps[0].outputs[0].name &&
            onnx_is(root, work->steps[i].domain, work->steps[i].op_type))
            replaced = try_step(&(onnx_match){.work = work}, i, root, NULL);
    if (work->furthest < work->near)
        return NULL;
    for (size_t i = 0; i < work->step_count; i++)
        if (work->reached[i])
            work->reached[i]->mark = work->reached[i] == root ? 0 : INSIDE_ANOTHER;
    near_miss *miss = work->reason[0] ? onnx_array(model, 1, sizeof *miss) : NULL;
    if (miss)
        *miss = (near_miss){root, onnx_checked(model, arena_string(model->memory, work->reason)), NULL};
    return miss;
}

void onnx_replace_all(onnx_model *model, const onnx_pattern *pattern, const observer *sink, void *user) {
    matcher *work = onnx_array(model, 1, sizeof *work);
    if (!work)
        return;
    work->model = model;
    work->pattern = pattern;
    work->user = user;
    parse(work);
    near_miss *misses = NULL;
    near_miss **end = &misses;
    ONNX_EACH_NODE (node, model)
        if ((*end = try_root(work, node)))
            end = &(*end)->next;
    for (const near_miss *miss = misses; miss && sink && !model->exhausted; miss = miss->next)
        if (miss->root->mark != INSIDE_ANOTHER)
            onnx_note_near_miss(model, sink, pattern->name, miss->root, miss->reason);
    model->near_misses = 0;
}

void onnx_note_near_miss(onnx_model *model, const observer *sink, const char *what, onnx_node *node,
                         const char *reason) {
    node->near_miss = reason;
    if (sink)
        observer_log(sink, model->near_misses++ < MOST_LOGGED ? RABBET_LOG_INFO : RABBET_LOG_DEBUG,
                     "the pattern for %s nearly matches at '%.200s', but %s", what, label_of(node), reason);
}

onnx_node *onnx_replace_with(onnx_model *model, const onnx_match *match, const char *domain, const char *op_type,
                             onnx_value *const *inputs, size_t count) {
    const matcher *work = match->work;
    onnx_node *node = onnx_add_node(model, domain, op_type, inputs, count);
    for (size_t i = 0; i < work->result_count; i++) {
        onnx_value *result = match->values[work->results[i].name];
        if (result)
            onnx_detach(model, result);
        onnx_add_output(model, node, result ? result : onnx_new_value(model, RABBET_DTYPE_UNKNOWN, ONNX_UNKNOWN_SHAPE));
    }
    return node;
}
