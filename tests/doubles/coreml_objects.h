/* What the files of the Core ML stand-in share. */
#ifndef RABBET_TESTS_DOUBLES_COREML_OBJECTS_H
#define RABBET_TESTS_DOUBLES_COREML_OBJECTS_H

#include "doubles/coreml.h"
#include "formats/wire.h"

#include <stdint.h>

typedef struct object {
    /** Its class. A class has itself, with a `+` in front. */
    const char *kind;
    size_t references;
    /** What it retains. A dictionary has keys and values in turn. */
    struct object **items;
    size_t count;
    char *text;
    long number;
    double weight;
    void *data;
    size_t size;
    bool owns_data;
    /** None is ever freed, so that a use after the last release is seen. */
    struct object *older;
} object;

/** An argument or a result. */
typedef union word {
    object *object;
    object **problem;
    void *pointer;
    long number;
} word;

#define METHOD(name) \
    static word name(__attribute__((unused)) object *self, __attribute__((unused)) const word *arguments)

typedef struct method {
    /** NULL for any. */
    const char *kind;
    const char *selector;
    /** Without one, the result is the receiver's item number `item`. */
    word (*call)(object *self, const word *arguments);
    size_t item;
    enum {
        MAY_FAIL = 1,
        NEEDS_NEW_SYSTEM = 2
    } traits;
    /** Where it reports an error, counted from 1. */
    size_t problem_argument;
} method;

typedef struct block {
    void *block_class;
    int flags;
    int reserved;
    void (*invoke)(void);
    const unsigned long *descriptor;
} block;

extern coreml_controls coreml_double;
extern const method model_methods[];

#define REQUIRE(condition) ((condition) ? (void)0 : misuse(#condition))
__attribute__((noreturn)) void misuse(const char *rule);

object *make_owned(const char *kind);
/** These are in the pool. */
object *make(const char *kind);
object *make_string(const char *text);
object *make_number(long value);
word report(object **problem, const char *text);

/** Returns the container, which retains the item. The item may be nil. */
object *add(object *container, object *item);
object *look_up(const object *dictionary, const char *key);
/** Aborts unless it is alive and of that class. */
object *checked(object *item, const char *kind);
/** A copy on the heap, for the caller to free. */
block *copy_block(const block *given);
bool call_fails(const char *selector);
void coreml_settle(void);

void *objc_autoreleasePoolPush(void);
void objc_autoreleasePoolPop(void *pool);
object *objc_retain(object *item);
void objc_release(object *item);
object *objc_autorelease(object *item);

#endif
