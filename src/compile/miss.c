/* A source's note lists its latest entries. Each has a digest of every cause that can change a key. */
#include "compile/miss.h"

#include "compile/recipe.h"

#include <limits.h>

enum {
    MOST_REMEMBERED = 16
};

/* Where several differ, the first is told. */
typedef enum cause {
    CAUSE_MODEL,
    CAUSE_TARGET,
    CAUSE_RUNTIME,
    CAUSE_RABBET,
    CAUSE_MACHINE,
    CAUSE_OPTIONS,
    CAUSE_COUNT,
} cause;

static const struct {
    const char *reason;
    /** Of the recipe. Any other field is an option. */
    const char *fields[4];
    /** How far an earlier entry that differs in this is from being the one that the caller expected. */
    unsigned distance;
} causes[CAUSE_COUNT] = {
    [CAUSE_MODEL] = {"model changed", {"format"}, 1},
    [CAUSE_TARGET] = {"options differ", {"backend", "device", "device_kind"}, 16},
    [CAUSE_RUNTIME] = {"runtime changed", {"build", "device_build"}, 1},
    [CAUSE_RABBET] = {"rabbet changed", {"version"}, 1},
    [CAUSE_MACHINE] = {"machine changed", {"cpu"}, 1},
    [CAUSE_OPTIONS] = {"options differ", {NULL}, 8},
};

/* Bytes and graphs have no name but their content. */
static digest name_source(const model_source *source) {
    digest_state state;
    digest_begin(&state);
    digest_add_text(&state, source->path ? source->path : source->content.hex);
    return digest_end(&state);
}

static json_t *digest_json(const json_t *value, const char *more) {
    digest sum;
    return recipe_digest(more, value, &sum, NULL) == RABBET_OK ? json_string(sum.hex) : NULL;
}

/* NULL when memory has run out. */
static json_t *describe(const model_source *source, json_t *recipe, const digest *key) {
    json_auto_t *options = json_copy(recipe);
    json_t *digests = json_array();
    for (cause each = 0; each < CAUSE_OPTIONS; each++) {
        json_auto_t *values = json_array();
        for (const char *const *field = causes[each].fields; *field; field++) {
            values = json_push(values, json_incref(json_object_get(recipe, *field)));
            json_object_del(options, *field);
        }
        digests = json_push(digests, digest_json(values, each == CAUSE_MODEL ? source->content.hex : ""));
    }
    return json_pack("{s:s, s:o}", "key", key->hex, "causes", json_push(digests, digest_json(options, "")));
}

static bool have_same_key(const json_t *a, const json_t *b) {
    return json_equal(json_object_get(a, "key"), json_object_get(b, "key"));
}

static unsigned compare(const json_t *earlier, const json_t *now, const char **out_reason) {
    unsigned distance = 0;
    /* A key can differ by the sandbox that was demanded, which is in no recipe. */
    *out_reason = causes[CAUSE_OPTIONS].reason;
    for (size_t each = CAUSE_COUNT; each--;) {
        if (json_equal(json_array_get(json_object_get(earlier, "causes"), each),
                       json_array_get(json_object_get(now, "causes"), each)))
            continue;
        distance += causes[each].distance;
        *out_reason = causes[each].reason;
    }
    return distance;
}

const char *miss_explain(const char *cache_dir, const model_source *source, json_t *recipe, const digest *key) {
    json_auto_t *history = note_read(cache_dir, "source", name_source(source).hex);
    json_auto_t *now = history ? describe(source, recipe, key) : NULL;
    const char *nearest_reason = NULL;
    unsigned nearest = UINT_MAX;
    for (size_t i = 0; now && i < json_array_size(history); i++) {
        if (have_same_key(json_array_get(history, i), now))
            return "entry removed";
        const char *reason;
        unsigned distance = compare(json_array_get(history, i), now, &reason);
        if (distance < nearest) {
            nearest = distance;
            nearest_reason = reason;
        }
    }
    return nearest_reason;
}

void miss_note_entry(const char *cache_dir, const model_source *source, json_t *recipe, const digest *key) {
    digest name = name_source(source);
    json_auto_t *history = note_read(cache_dir, "source", name.hex);
    json_auto_t *latest = json_push(json_array(), describe(source, recipe, key));
    for (size_t i = 0; i < json_array_size(history) && json_array_size(latest) < MOST_REMEMBERED; i++)
        if (!have_same_key(json_array_get(history, i), json_array_get(latest, 0)))
            latest = json_push(latest, json_incref(json_array_get(history, i)));
    note_write(cache_dir, "source", name.hex, latest);
}
