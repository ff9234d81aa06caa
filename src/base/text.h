/* Small helpers for strings. */
#ifndef RABBET_BASE_TEXT_H
#define RABBET_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Appends to the string in `buffer`. What does not fit is replaced by "...". */
__attribute__((format(printf, 3, 4))) void text_append(char *buffer, size_t capacity, const char *format, ...);

/** Appends `item` to a list that is separated by commas. */
void text_append_item(char *buffer, size_t capacity, const char *item);

/** NULL equals nothing. */
bool text_equal(const char *a, const char *b);

/** `list` ends with NULL. */
bool text_in_list(const char *text, const char *const *list);

bool text_ends_with(const char *text, const char *suffix);
/** In any case. `extension` starts with its dot. */
bool text_has_extension(const char *path, const char *extension);
/** Finds `word` in a list of names, which are apart by anything but letters, digits and underscores. Returns its end.
 */
const char *text_find_word(const char *list, const char *word);

/** In any case, and whole: "mask" is in attention_mask and keyMask2, but not in masked_image. */
bool name_has_word(const char *name, const char *word);

/** The length of the valid UTF-8 character at `text`, or 0 if there is none. The terminator has length 1. */
size_t text_character_size(const char *text);

bool text_is_utf8(const char *text);

/** Reads a size such as 4096, 512M or 1.5GiB, whatever the locale. The units are powers of 1024. */
bool text_to_size(const char *text, uint64_t *out_bytes);

/** A qsort and bsearch comparison for arrays of strings, or of structs that start with one. */
int text_compare(const void *left, const void *right);

#endif
