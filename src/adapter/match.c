/* Matching by path. Paths are compared in whole parts, and one prefix holds for all of them. */
#include "adapter/match.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <stdio.h>
#include <string.h>

/* Prefixes are proposed by this many of the changes. Any change that matches proposes the right one. */
enum {
    PROPOSING_CHANGES = 32,
    MOST_PREFIXES = 256,
    PATH_BYTES = 8400
};

typedef struct prefixes {
    const char *model;
    const char *adapter;
} prefixes;

typedef struct matcher {
    const rabbet_adapter *adapter;
    const module_table *table;
    arena *memory;
    /** Indices of the modules: by the paths that a map gave, by their own paths, and by their aliases. */
    name_map mapped;
    name_map paths;
    name_map aliases;
    /** The set of the sizes, as size_key writes them, of the modules that have no name at all. */
    name_map nameless;
    prefixes proposed[MOST_PREFIXES];
    size_t proposed_count;
} matcher;

typedef struct path_text {
    char text[PATH_BYTES];
} path_text;

static slot_name size_key(size_t inputs, size_t outputs) {
    slot_name key;
    snprintf(key.text, sizeof key.text, "%zu %zu", size_min(inputs, outputs), size_max(inputs, outputs));
    return key;
}

static bool index_modules(matcher *state) {
    arena *memory = state->memory;
    for (size_t i = 0; i < state->table->count; i++) {
        const lora_module *module = &state->table->items[i];
        name_map *paths = module->is_mapped ? &state->mapped : &state->paths;
        if ((module->path[0] && !module_index_add(paths, memory, module->path, module)) ||
            (module->alias[0] && !module_index_add(&state->aliases, memory, module->alias, module)))
            return false;
        if (module->path[0] || module->alias[0])
            continue;
        const char *sizes = arena_string(memory, size_key(module_inputs(module), module_outputs(module)).text);
        if (!sizes || !name_map_add(&state->nameless, memory, sizes))
            return false;
    }
    return true;
}

/* The model's form of the path. One that lacks the adapter's prefix stays as it is, and matches nothing. */
static bool translate(prefixes chosen, const char *path, path_text *out_path) {
    bool inside = strncmp(path, chosen.adapter, strlen(chosen.adapter)) == 0;
    snprintf(out_path->text, sizeof out_path->text, "%s%s", chosen.model, path + (inside ? strlen(chosen.adapter) : 0));
    return inside;
}

static const lora_module *look_up(const matcher *state, prefixes chosen, const char *path) {
    path_text translated;
    const lora_module *found = name_map_get(&state->mapped, path);
    if (found || !translate(chosen, path, &translated))
        return found;
    found = name_map_get(&state->paths, translated.text);
    return found ? found : name_map_get(&state->aliases, translated.text);
}

/* The length of what `longer` has in front of `shorter`, or SIZE_MAX if it does not end in those parts. */
static size_t lead_of(const char *longer, const char *shorter) {
    size_t lead = strlen(longer) - strlen(shorter);
    return shorter[0] && text_ends_with(longer, shorter) && (!lead || longer[lead - 1] == '.') ? lead : SIZE_MAX;
}

static bool propose(matcher *state, const char *model_path, const char *adapter_path) {
    size_t model_lead = lead_of(model_path, adapter_path);
    size_t adapter_lead = lead_of(adapter_path, model_path);
    if (model_lead == SIZE_MAX && adapter_lead == SIZE_MAX)
        return true;
    prefixes fresh = {
        arena_format(state->memory, "%.*s", model_lead == SIZE_MAX ? 0 : (int)model_lead, model_path),
        arena_format(state->memory, "%.*s", adapter_lead == SIZE_MAX ? 0 : (int)adapter_lead, adapter_path)};
    if (!fresh.model || !fresh.adapter)
        return false;
    for (size_t i = 0; i < state->proposed_count; i++)
        if (text_equal(state->proposed[i].model, fresh.model) && text_equal(state->proposed[i].adapter, fresh.adapter))
            return true;
    if (state->proposed_count < MOST_PREFIXES)
        state->proposed[state->proposed_count++] = fresh;
    return true;
}

static bool propose_all(matcher *state) {
    const rabbet_adapter *adapter = state->adapter;
    for (size_t i = 0; i < adapter->change_count; i += 1 + adapter->change_count / PROPOSING_CHANGES) {
        for (size_t j = 0; j < state->table->count; j++) {
            const lora_module *module = &state->table->items[j];
            if (!module->is_mapped && !(propose(state, module->path, adapter->changes[i].path) &&
                                        propose(state, module->alias, adapter->changes[i].path)))
                return false;
        }
    }
    return true;
}

static bool same_matches(const matcher *state, prefixes a, prefixes b) {
    for (size_t i = 0; i < state->adapter->change_count; i++) {
        const char *path = state->adapter->changes[i].path;
        if (look_up(state, a, path) != look_up(state, b, path))
            return false;
    }
    return true;
}

/* The prefix that matches most. `out_rival` is one that matches as many, but other modules; or NULL. */
static prefixes choose_prefixes(const matcher *state, const prefixes **out_rival) {
    prefixes best = {"", ""};
    size_t best_count = 0;
    *out_rival = NULL;
    for (const prefixes *tried = state->proposed; tried < state->proposed + state->proposed_count; tried++) {
        size_t count = 0;
        for (size_t i = 0; i < state->adapter->change_count; i++)
            count += look_up(state, *tried, state->adapter->changes[i].path) != NULL;
        if (count > best_count) {
            best = *tried;
            best_count = count;
            *out_rival = NULL;
        } else if (count == best_count && !same_matches(state, best, *tried)) {
            *out_rival = tried;
        }
    }
    return best;
}

/* Whether the graph has no trace of the module, nor of a list of layers that it would be in. */
static bool has_no_trace(const matcher *state, path_text *path) {
    for (char *end = path->text; state->table->traces;) {
        end += strcspn(end, ".");
        char next = *end;
        *end = '\0';
        if (!json_object_get(state->table->traces, path->text))
            return true;
        *end++ = next;
        if (!next || (*end >= '0' && *end <= '9'))
            break;
    }
    return false;
}

/* A replaced embedding looks like a linear layer without a bias, so its name has to tell. */
static bool is_embedding(const lora_change *change) {
    const char *dot = strrchr(change->path, '.');
    const char *name = dot ? dot + 1 : change->path;
    bool is_table = change->weight && change->weight->rank == 2 && !change->bias;
    return change->kind == LORA_EMBEDDING ||
           (is_table && (strcasestr(name, "emb") || text_equal(name, "wpe") || text_equal(name, "wte")));
}

static bool parent_has_trace(const matcher *state, path_text *path) {
    char *dot = strrchr(path->text, '.');
    if (dot)
        *dot = '\0';
    return !dot || !has_no_trace(state, path);
}

static const char *explain_absence(const matcher *state, prefixes chosen, const lora_change *change) {
    const rabbet_tensor *weight = change->weight ? change->weight : change->base_weight;
    slot_name sizes =
        change->rank ? size_key(factor_width(change->a, change->rank), factor_width(change->b, change->rank))
        : weight     ? size_key((size_t)weight->shape[0],
                            weight->shape[0] ? tensor_element_count(weight) / (size_t)weight->shape[0] : 0)
                     : (slot_name){""};
    if (name_map_get(&state->nameless, sizes.text))
        return "the model has no layer of that name, but has one of that size without a name; a map can name it";
    path_text path;
    translate(chosen, change->path, &path);
    if (!has_no_trace(state, &path))
        return "the model has no such layer, or the export fused it into another operator";
    /* Constant folding leaves no trace of a table that is read whole or at fixed positions, though it is in use. */
    return is_embedding(change) && translate(chosen, change->path, &path) && parent_has_trace(state, &path)
               ? "the model lacks this embedding but has the module that holds it, so the export may have folded it "
                 "into a constant; export without constant folding"
               : NULL;
}

static bool match_change(const matcher *state, prefixes chosen, const lora_change *change, lora_match *match) {
    char buffer[1024];
    const lora_module *found = look_up(state, chosen, change->path);
    match->module = found == &ambiguous_module ? NULL : found;
    const char *refusal =
        match->module ? lora_misfit(state->adapter, change, match->module, buffer, sizeof buffer, &match->replaces)
        : found       ? "several of the model's layers have that name; a map can tell them apart"
                      : explain_absence(state, chosen, change);
    match->refusal = refusal ? arena_string(state->memory, refusal) : NULL;
    return !refusal || match->refusal;
}

static bool match_changes(matcher *state, lora_matches *matches) {
    const rabbet_adapter *adapter = state->adapter;
    bool *taken = arena_array(state->memory, state->table->count, sizeof *taken);
    if (!taken || !index_modules(state) || !propose_all(state))
        return false;
    const prefixes *rival;
    prefixes chosen = choose_prefixes(state, &rival);

    matches->adapter_prefix = chosen.adapter;
    const char *tie = rival ? arena_format(state->memory,
                                           "the match is ambiguous: '%s%s' fits as well as '%s%s'; a map can settle it",
                                           chosen.model, chosen.adapter, rival->model, rival->adapter)
                            : "";
    for (size_t i = 0; tie && i < adapter->change_count; i++) {
        lora_match *match = &matches->items[i];
        if (!match_change(state, chosen, &adapter->changes[i], match))
            return false;
        if (!match->module)
            continue;
        if (rival || taken[match->module - state->table->items])
            match->refusal = rival ? tie : "another of the adapter's modules matches the same layer";
        taken[match->module - state->table->items] = true;
    }
    return tie != NULL;
}

/* Shapes are enough to match a low-rank product. A whole weight is compared with the model's by its values. */
static bool has_whole_weights(const rabbet_adapter *adapter) {
    for (size_t i = 0; i < adapter->change_count; i++)
        if (adapter->changes[i].weight || adapter->changes[i].base_weight)
            return true;
    return false;
}

rabbet_status lora_match_all(const rabbet_adapter *adapter, const module_table *table, arena *memory,
                             lora_matches *out_matches, rabbet_error *error) {
    rabbet_adapter *loaded = NULL;
    if (has_whole_weights(adapter))
        TRY(adapter_load(adapter, &loaded, error));
    matcher state = {.adapter = loaded ? loaded : adapter, .table = table, .memory = memory};
    out_matches->items = arena_array(memory, adapter->change_count, sizeof *out_matches->items);
    bool complete = out_matches->items && match_changes(&state, out_matches);
    rabbet_adapter_release(loaded);
    return complete ? RABBET_OK : fail_memory(error);
}

rabbet_status lora_check_matches(const rabbet_adapter *adapter, const lora_matches *matches, const observer *sink,
                                 rabbet_error *error) {
    if (adapter->obstacle || adapter->unpaired)
        return fail(error, RABBET_ADAPTER_MISMATCH, "%s", adapter->obstacle ? adapter->obstacle : adapter->unpaired);
    char dropped[512] = "";
    size_t matched = 0;
    for (size_t i = 0; i < adapter->change_count; i++) {
        const lora_match *match = &matches->items[i];
        if (match->refusal)
            return fail(error, RABBET_ADAPTER_MISMATCH, "module '%s': %s", adapter->changes[i].path, match->refusal);
        if (!match->module)
            text_append_item(dropped, sizeof dropped, adapter->changes[i].path);
        matched += match->module != NULL;
    }
    if (!matched)
        return fail(error, RABBET_ADAPTER_MISMATCH,
                    "none of its modules matches the model, so it would change nothing: %s",
                    dropped[0] ? dropped : "it has none");
    if (sink && dropped[0])
        observer_log(sink, RABBET_LOG_WARNING,
                     "'%s' has modules that the model's export dropped, which are left out: %s", adapter->name,
                     dropped);
    /* An encoder and a decoder that were exported apart can have the same names and sizes. */
    if (sink && matches->adapter_prefix[0] && strcmp(matches->adapter_prefix, "model.") != 0)
        observer_log(sink, RABBET_LOG_WARNING, "the model is taken to be the part '%.*s' of the one that '%s' is for",
                     (int)strlen(matches->adapter_prefix) - 1, matches->adapter_prefix, adapter->name);
    return RABBET_OK;
}
