/* Finding the first pattern that matches a path. A config may have a key for each of thousands of modules, so keys
 * that are plain names are searched together, from their ends, and only the others are tried in turn.
 */
#include "adapter/pattern_map.h"

#include "adapter/pattern.h"
#include "base/error.h"
#include "base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIMIT_PATTERNS = 65536,
    LIMIT_MAP_STEPS = 1 << 27,
    /** It bounds the depth of the search. */
    LONGEST_PLAIN_NAME = 256
};

static const char plain_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";

typedef struct map_key {
    /* A plain name has the first of these, and any other key the second. */
    const char *reversed;
    module_pattern *pattern;
    size_t order;
    double value;
} map_key;

struct pattern_map {
    arena memory;
    json_t *numbers;
    /** Sorted by their reversed text. */
    map_key *names;
    size_t name_count;
    /** In the file's order. */
    map_key *expressions;
    size_t expression_count;
    size_t steps;
};

static rabbet_status add_key(pattern_map *map, const char *text, double value, rabbet_error *error) {
    map_key key = {.order = map->name_count + map->expression_count, .value = value};
    size_t length = strlen(text);
    if (length > LONGEST_PLAIN_NAME || strspn(text, plain_characters) < length) {
        TRY(module_pattern_create(text, &key.pattern, error));
        map->expressions[map->expression_count++] = key;
        return RABBET_OK;
    }
    char *reversed = arena_array(&map->memory, length + 1, 1);
    if (!reversed)
        return fail_memory(error);
    for (size_t i = 0; i < length; i++)
        reversed[i] = text[length - 1 - i];
    key.reversed = reversed;
    map->names[map->name_count++] = key;
    return RABBET_OK;
}

static rabbet_status add_keys(pattern_map *map, rabbet_error *error) {
    size_t count = json_object_size(map->numbers);
    if (count > LIMIT_PATTERNS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "there are %zu keys; the limit is %d", count, LIMIT_PATTERNS);
    map->names = arena_array(&map->memory, count, sizeof *map->names);
    map->expressions = arena_array(&map->memory, count, sizeof *map->expressions);
    if (!map->names || !map->expressions)
        return fail_memory(error);
    const char *text;
    json_t *number;
    json_object_foreach (map->numbers, text, number) {
        TRY(add_key(map, text, json_number_value(number), error));
    }
    qsort(map->names, map->name_count, sizeof *map->names, text_compare);
    return RABBET_OK;
}

rabbet_status pattern_map_create(json_t *numbers, pattern_map **out_map, rabbet_error *error) {
    *out_map = NULL;
    pattern_map *map = calloc(1, sizeof *map);
    if (!map)
        return fail_memory(error);
    map->numbers = numbers;
    rabbet_status status = add_keys(map, error);
    if (status == RABBET_OK)
        *out_map = map;
    else
        pattern_map_destroy(map);
    return status;
}

void pattern_map_destroy(pattern_map *map) {
    if (!map)
        return;
    for (size_t i = 0; i < map->expression_count; i++)
        module_pattern_destroy(map->expressions[i].pattern);
    arena_free(&map->memory);
    free(map);
}

/** The names whose last `depth` characters are the same. */
typedef struct name_range {
    const map_key *first;
    const map_key *end;
    size_t depth;
} name_range;

static const map_key *lower_bound(name_range range, int character) {
    while (range.first < range.end) {
        const map_key *middle = range.first + (range.end - range.first) / 2;
        if (middle->reversed[range.depth] < character)
            range.first = middle + 1;
        else
            range.end = middle;
    }
    return range.first;
}

static name_range narrow(name_range range, int character) {
    return (name_range){lower_bound(range, character), lower_bound(range, character + 1), range.depth + 1};
}

/** The names in `range` have matched all of the path but its first `left` bytes. */
static void search_names(pattern_map *map, name_range range, const char *path, size_t left, const map_key **best) {
    if (range.first == range.end)
        return;
    map->steps++;
    bool is_whole = !range.first->reversed[range.depth] && (!left || path[left - 1] == '.');
    if (is_whole && (!*best || range.first->order < (*best)->order))
        *best = range.first;
    if (!left)
        return;
    /* Back over one character of UTF-8. */
    do
        left--;
    while (left && (path[left] & 0xc0) == 0x80);
    /* Even in a plain name, a dot stands for any character. */
    search_names(map, narrow(range, '.'), path, left, best);
    if (path[left] != '.')
        search_names(map, narrow(range, (uint8_t)path[left]), path, left, best);
}

rabbet_status pattern_map_look_up(pattern_map *map, const char *path, double *value, rabbet_error *error) {
    const map_key *best = NULL;
    search_names(map, (name_range){map->names, map->names + map->name_count, 0}, path, strlen(path), &best);
    for (size_t i = 0; i < map->expression_count && map->steps <= LIMIT_MAP_STEPS; i++) {
        const map_key *key = &map->expressions[i];
        if (best && best->order < key->order)
            break;
        bool matches;
        TRY(module_pattern_match(key->pattern, path, &matches, error));
        map->steps += module_pattern_steps(key->pattern);
        if (matches)
            best = key;
    }
    if (map->steps > LIMIT_MAP_STEPS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "matching the config's patterns takes more than %d steps",
                    LIMIT_MAP_STEPS);
    const json_t *literal = json_object_get(map->numbers, path);
    if (best || literal)
        *value = best ? best->value : json_number_value(literal);
    return RABBET_OK;
}
