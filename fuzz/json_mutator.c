/* Mutates the JSON inside an input as a tree. libFuzzer cannot see into Jansson, so its own changes seldom get past it.
 */
#include "harness.h"

#include "base/checked.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

enum {
    MOST_TEXT_BYTES = 128
};

/* A value and where it is kept. The key is NULL in an array. */
typedef struct place {
    json_t *parent;
    const char *key;
    size_t index;
    json_t *value;
} place;

static size_t pick(uint64_t *state, size_t count) {
    return (size_t)(next_fraction(state) * (double)count);
}

/* Every value below `parent` has the same chance. */
static void choose_place(json_t *parent, uint64_t *state, size_t *seen, place *chosen) {
    void *entry = json_object_iter(parent);
    for (size_t i = 0; entry || i < json_array_size(parent); i++) {
        json_t *value = entry ? json_object_iter_value(entry) : json_array_get(parent, i);
        if (pick(state, ++*seen) == 0)
            *chosen = (place){parent, json_object_iter_key(entry), i, value};
        choose_place(value, state, seen, chosen);
        entry = json_object_iter_next(parent, entry);
    }
}

static place pick_place(json_t *root, uint64_t *state) {
    place chosen = {0};
    choose_place(root, state, &(size_t){0}, &chosen);
    return chosen;
}

/* Through libFuzzer, which knows the words that the code has compared with. */
static json_t *mutate_text(const char *old) {
    char text[MOST_TEXT_BYTES + 1];
    size_t size = strnlen(old, MOST_TEXT_BYTES);
    memcpy(text, old, size);
    text[LLVMFuzzerMutate((uint8_t *)text, size, MOST_TEXT_BYTES)] = '\0';
    return json_readable(text);
}

static json_t *mutate_value(json_t *root, const json_t *old, uint64_t *state) {
    static const char *const others[] = {"null", "true", "false", "[]", "{}", "\"\"", "0", "0.5", "-1e308"};
    size_t way = pick(state, 6);
    if (way == 0)
        return json_deep_copy(pick_place(root, state).value);
    if (way > 1 && json_is_string(old))
        return mutate_text(json_string_value(old));
    if (way == 1 || !json_is_integer(old))
        return json_loads(others[pick(state, COUNT_OF(others))], JSON_DECODE_ANY, NULL);
    uint64_t near = way == 2 ? UINT64_C(1) << pick(state, 64) : (uint64_t)json_integer_value(old);
    return json_integer((json_int_t)(near + pick(state, 5) - 2));
}

/* Removes a value, adds one beside it, or replaces it. */
static void mutate_tree(json_t *root, uint64_t *state) {
    place at = pick_place(root, state);
    size_t way = pick(state, 6);
    if (!at.value)
        return;
    if (way == 0 && at.key) {
        json_object_del(at.parent, at.key);
    } else if (way == 0) {
        json_array_remove(at.parent, at.index);
    } else if (at.key) {
        json_auto_t *key = way == 1 ? mutate_text(at.key) : json_string(at.key);
        json_t *value = way == 1 ? json_deep_copy(at.value) : mutate_value(root, at.value, state);
        json_object_set_new(at.parent, json_string_value(key), value);
    } else if (way == 1) {
        json_array_insert_new(at.parent, at.index, json_deep_copy(at.value));
    } else {
        json_array_set_new(at.parent, at.index, mutate_value(root, at.value, state));
    }
}

/* One of the outermost arrays and objects, or NULL. */
static json_t *pick_document(mapping input, uint64_t *state, size_t *out_start, size_t *out_size) {
    json_t *chosen = NULL;
    for (size_t at = 0, seen = 0, used; at < input.size; at += used) {
        json_t *found = NULL;
        if (input.bytes[at] == '{' || input.bytes[at] == '[')
            json_read_start(input.bytes + at, input.size - at, 0, &used, &found, NULL);
        used = found ? used : 1;
        if (found && pick(state, ++seen) == 0) {
            json_decref(chosen);
            chosen = json_incref(found);
            *out_start = at;
            *out_size = used;
        }
        json_decref(found);
    }
    return chosen;
}

/* Several formats put a header's length in the four or eight bytes before it. */
static void correct_length(uint8_t *bytes, size_t start, uint32_t old_size, uint32_t new_size) {
    for (size_t back = sizeof old_size; back <= size_min(start, sizeof(uint64_t)); back += sizeof old_size)
        if (memcmp(bytes + start - back, &old_size, sizeof old_size) == 0)
            memcpy(bytes + start - back, &new_size, sizeof new_size);
}

__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity,
                                                                      unsigned seed) {
    uint64_t state = seed;
    size_t start = 0;
    size_t old_size = 0;
    json_auto_t *root = pick(&state, 2) ? pick_document((mapping){bytes, size}, &state, &start, &old_size) : NULL;
    if (root)
        mutate_tree(root, &state);
    size_t new_size = root ? json_dumpb(root, NULL, 0, JSON_COMPACT) : 0;
    if (!new_size || size - old_size + new_size > capacity)
        return LLVMFuzzerMutate(bytes, size, capacity);
    memmove(bytes + start + new_size, bytes + start + old_size, size - start - old_size);
    json_dumpb(root, (char *)bytes + start, new_size, JSON_COMPACT);
    correct_length(bytes, start, (uint32_t)old_size, (uint32_t)new_size);
    return size - old_size + new_size;
}
