/* The stand-in's Objective-C runtime and Foundation: counted references, pools, and strict messages. */
#include "doubles/coreml_objects.h"

#include "base/checked.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

coreml_controls coreml_double;
void *stack_block_class[1] __asm__("_NSConcreteStackBlock");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static object *newest;
static _Thread_local object *pool;

object *objc_getClass(const char *name);
object *object_getClass(object *item);
const char *sel_registerName(const char *name);
void *class_getMethodImplementation(object *class_object, const char *selector);
word objc_msgSend(object *self, const char *selector, word a, word b, word c, word d, word e, word f);

void misuse(const char *rule) {
    fprintf(stderr, "the Core ML stand-in was misused: %s\n", rule);
    abort();
}

object *checked(object *item, const char *kind) {
    REQUIRE(item && item->references);
    REQUIRE(!kind || strcmp(item->kind, kind) == 0);
    return item;
}

object *make_owned(const char *kind) {
    object *item = calloc(1, sizeof *item);
    REQUIRE(item);
    pthread_mutex_lock(&lock);
    *item = (object){.kind = kind, .references = 1, .older = newest};
    newest = item;
    coreml_double.live_objects++;
    pthread_mutex_unlock(&lock);
    return item;
}

object *objc_retain(object *item) {
    if (item)
        __atomic_add_fetch(&checked(item, NULL)->references, 1, __ATOMIC_SEQ_CST);
    return item;
}

void objc_release(object *item) {
    if (!item || __atomic_sub_fetch(&checked(item, NULL)->references, 1, __ATOMIC_SEQ_CST))
        return;
    for (size_t i = 0; i < item->count; i++)
        objc_release(item->items[i]);
    if (item->owns_data)
        free(memset(item->data, 0xff, item->size));
    free(item->items);
    free(item->text);
    *item = (object){.kind = item->kind, .older = item->older};
    __atomic_sub_fetch(&coreml_double.live_objects, 1, __ATOMIC_SEQ_CST);
}

object *add(object *container, object *item) {
    object **items = realloc(container->items, (container->count + 1) * sizeof(object *));
    REQUIRE(items);
    container->items = items;
    items[container->count++] = objc_retain(item);
    return container;
}

object *objc_autorelease(object *item) {
    REQUIRE(pool);
    add(pool, item);
    objc_release(item);
    return item;
}

void *objc_autoreleasePoolPush(void) {
    object *inner = make_owned("NSAutoreleasePool");
    inner->data = pool;
    __atomic_add_fetch(&coreml_double.open_pools, 1, __ATOMIC_SEQ_CST);
    return pool = inner;
}

void objc_autoreleasePoolPop(void *innermost) {
    REQUIRE(pool && innermost == pool);
    pool = pool->data;
    objc_release(innermost);
    __atomic_sub_fetch(&coreml_double.open_pools, 1, __ATOMIC_SEQ_CST);
}

object *make(const char *kind) {
    return objc_autorelease(make_owned(kind));
}

object *make_string(const char *text) {
    object *string = make("NSString");
    string->text = strdup(text);
    return string;
}

object *make_number(long value) {
    object *number = make("NSNumber");
    number->number = value;
    return number;
}

word report(object **problem, const char *text) {
    *problem = add(make("NSError"), make_string(text));
    return (word){0};
}

object *look_up(const object *dictionary, const char *key) {
    for (size_t i = 0; dictionary && i < dictionary->count; i += 2)
        if (strcmp(dictionary->items[i]->text, key) == 0)
            return dictionary->items[i + 1];
    return NULL;
}

block *copy_block(const block *given) {
    REQUIRE(given->block_class == stack_block_class && given->flags == 0 && given->descriptor[1] >= sizeof *given);
    block *copy = malloc(given->descriptor[1]);
    REQUIRE(copy);
    return memcpy(copy, given, given->descriptor[1]);
}

bool call_fails(const char *selector) {
    return __atomic_add_fetch(&coreml_double.calls, 1, __ATOMIC_SEQ_CST) == coreml_double.failing_call ||
           (coreml_double.broken && strcmp(coreml_double.broken, selector) == 0);
}

#define CLASS(name) \
    { .kind = "+" #name, .references = 1 }
static object classes[] = {CLASS(NSMutableArray),
                           CLASS(NSMutableDictionary),
                           CLASS(NSNumber),
                           CLASS(NSProcessInfo),
                           CLASS(NSString),
                           CLASS(NSURL),
                           CLASS(MLDictionaryFeatureProvider),
                           CLASS(MLFeatureValue),
                           CLASS(MLModel),
                           CLASS(MLModelConfiguration),
                           CLASS(MLMultiArray),
                           CLASS(MLPredictionOptions),
                           CLASS(MLComputePlanCost),
                           CLASS(MLComputePlan),
                           CLASS(MLGPUComputeDevice),
                           CLASS(MLNeuralEngineComputeDevice)};

object *objc_getClass(const char *name) {
    if ((coreml_double.is_old && strstr(name, "Compute")) ||
        (coreml_double.broken && strcmp(coreml_double.broken, name) == 0))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (strcmp(classes[i].kind + 1, name) == 0)
            return &classes[i];
    return NULL;
}

object *object_getClass(object *item) {
    return objc_getClass(checked(item, NULL)->kind);
}

const char *sel_registerName(const char *name) {
    return name;
}

static double weight(object *self, const char *selector) {
    (void)selector;
    return checked(self, "MLComputePlanCost")->weight;
}

void *class_getMethodImplementation(object *class_object, const char *selector) {
    REQUIRE(checked(class_object, "+MLComputePlanCost") && strcmp(selector, "weight") == 0);
    return (void *)weight;
}

static const method *find_method(const char *kind, const char *selector);

METHOD(allocate) {
    return (word){make_owned(self->kind + 1)};
}

METHOD(responds) {
    return (word){.number = find_method(self->kind, arguments[0].pointer) != NULL};
}

METHOD(instances_respond) {
    return (word){.number = find_method(self->kind + 1, arguments[0].pointer) != NULL};
}

METHOD(is_kind) {
    return (word){.number = strcmp(self->kind, checked(arguments[0].object, NULL)->kind + 1) == 0};
}

METHOD(string_from) {
    return (word){make_string(arguments[0].pointer)};
}

METHOD(text) {
    return (word){.pointer = self->text};
}

METHOD(number_from) {
    return (word){make_number(arguments[0].number)};
}

METHOD(number) {
    return (word){.number = self->number};
}

METHOD(count) {
    return (word){.number = (long)self->count};
}

METHOD(item_at) {
    REQUIRE((size_t)arguments[0].number < self->count);
    return (word){self->items[arguments[0].number]};
}

METHOD(add_item) {
    return (word){add(self, checked(arguments[0].object, NULL))};
}

METHOD(item_for) {
    return (word){look_up(self, checked(arguments[0].object, "NSString")->text)};
}

METHOD(set_item) {
    return (word){add(add(self, checked(arguments[1].object, "NSString")), checked(arguments[0].object, NULL))};
}

METHOD(url_from) {
    return (word){add(make("NSURL"), checked(arguments[0].object, "NSString"))};
}

METHOD(process_info) {
    return (word){add(make("NSProcessInfo"), make_string(coreml_double.is_old ? "stand-in 13" : "stand-in 15"))};
}

static const method foundation_methods[] = {
    {NULL, "alloc", .call = allocate, .traits = MAY_FAIL},
    {NULL, "new", .call = allocate, .traits = MAY_FAIL},
    {NULL, "respondsToSelector:", .call = responds},
    {NULL, "instancesRespondToSelector:", .call = instances_respond},
    {NULL, "isKindOfClass:", .call = is_kind},
    {"+NSString", "stringWithUTF8String:", .call = string_from, .traits = MAY_FAIL},
    {"NSString", "UTF8String", .call = text},
    {"+NSNumber", "numberWithLongLong:", .call = number_from, .traits = MAY_FAIL},
    {"NSNumber", "longLongValue", .call = number},
    {"MLMultiArray", "dataType", .call = number},
    {"NSMutableArray", "count", .call = count},
    {"NSMutableArray", "objectAtIndex:", .call = item_at},
    {"NSMutableArray", "addObject:", .call = add_item},
    {"NSMutableDictionary", "objectForKey:", .call = item_for},
    {"NSMutableDictionary", "setObject:forKey:", .call = set_item},
    {"+NSURL", "fileURLWithPath:", .call = url_from, .traits = MAY_FAIL},
    {"NSURL", "path", .item = 0},
    {"NSError", "localizedDescription", .item = 0},
    {"+NSProcessInfo", "processInfo", .call = process_info, .traits = MAY_FAIL},
    {"NSProcessInfo", "operatingSystemVersionString", .item = 0},
    {0},
};

static const method *find_method(const char *kind, const char *selector) {
    const method *tables[] = {foundation_methods, model_methods};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const method *row = tables[i]; row->selector; row++)
            if (strcmp(row->selector, selector) == 0 && (!row->kind || strcmp(row->kind, kind) == 0))
                return coreml_double.is_old && row->traits & NEEDS_NEW_SYSTEM ? NULL : row;
    return NULL;
}

/* Every argument is one word, and a method reads only those that it has. */
word objc_msgSend(object *self, const char *selector, word a, word b, word c, word d, word e, word f) {
    if (!self)
        return (word){0};
    const word arguments[] = {a, b, c, d, e, f};
    const method *found = find_method(checked(self, NULL)->kind, selector);
    if (!found)
        misuse(selector);
    if (!(found->traits & MAY_FAIL) || !call_fails(selector))
        return found->call ? found->call(self, arguments)
                           : (word){found->item < self->count ? self->items[found->item] : NULL};
    /* An initialiser that fails gives up its receiver. */
    if (strncmp(selector, "init", 4) == 0)
        objc_release(self);
    return found->problem_argument ? report(arguments[found->problem_argument - 1].problem, "injected failure")
                                   : (word){0};
}
