/* The library's version, and the conventions of every header.
 *
 * - A struct that starts with `struct_size` grows only at its end. Zero it, set `struct_size` to its sizeof, and fill
 *   in what you need: zero always means the default. Any other struct never changes.
 * - An enum grows only at its end, and so may the words that a string field can hold.
 * - A list is a pointer and a count. A function that takes an index gives NULL past the last item.
 * - A child keeps its parent alive, so objects can be released in any order. Every release function accepts NULL.
 * - Strings are UTF-8, except paths. Strings and options are copied unless a comment says that they are borrowed.
 */
#ifndef RABBET_VERSION_H
#define RABBET_VERSION_H

#define RABBET_VERSION "1.1.0"
/** For the preprocessor: 10000 * major + 100 * minor + patch. */
#define RABBET_VERSION_NUMBER 10100

#define RABBET_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/** The RABBET_VERSION that the loaded library was built with. */
RABBET_API const char *rabbet_version(void);

#ifdef __cplusplus
}
#endif

#endif
