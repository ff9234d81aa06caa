/* Reaching the Objective-C runtime, and Foundation's plain objects. */
#include "backends/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"

#include <dlfcn.h>
#include <string.h>

#define FUNCTION_ROW(result, name, ...) {#name, offsetof(objc_api, name)},
#define CLASS_ROW(name, required) {#name, offsetof(objc_api, name), required},
#define MESSAGE_ROW(result, name, text, ...) {text, offsetof(objc_api, name.send), offsetof(objc_api, name.selector)},

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {{"_NSConcreteStackBlock", offsetof(objc_api, stack_block_class)}, OBJC_FUNCTIONS(FUNCTION_ROW)};

static const struct {
    const char *name;
    size_t offset;
    bool required;
} classes[] = {OBJC_CLASSES(CLASS_ROW)};

static const struct {
    const char *selector;
    size_t send_offset;
    size_t selector_offset;
} messages[] = {OBJC_MESSAGES(MESSAGE_ROW)};

static bool set_pointer(objc_api *api, size_t offset, const void *pointer) {
    memcpy((char *)api + offset, &pointer, sizeof pointer);
    return pointer != NULL;
}

static rabbet_status fail_missing(const char *name, rabbet_error *error) {
    return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not the Core ML of macOS 13 or later: %s is missing", name);
}

rabbet_status ml_load_api(void *library, objc_api *api, rabbet_error *error) {
    void *send = dlsym(library, "objc_msgSend");
    if (!send)
        return fail_missing("objc_msgSend", error);
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (!set_pointer(api, symbols[i].offset, dlsym(library, symbols[i].name)))
            return fail_missing(symbols[i].name, error);
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (!set_pointer(api, classes[i].offset, api->objc_getClass(classes[i].name)) && classes[i].required)
            return fail_missing(classes[i].name, error);
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        set_pointer(api, messages[i].send_offset, send);
        set_pointer(api, messages[i].selector_offset, api->sel_registerName(messages[i].selector));
    }
    return SEND(api, api->MLMultiArray, instances_respond, api->read_bytes.selector)
               ? RABBET_OK
               : fail_missing("getBytesWithHandler:", error);
}

objc_id ml_new(const objc_api *api, objc_id class_object) {
    return api->objc_autorelease(SEND(api, class_object, create));
}

objc_id ml_string(const objc_api *api, const char *text) {
    return SEND(api, api->NSString, string_from, text);
}

objc_id ml_url(const objc_api *api, const char *path) {
    objc_id string = ml_string(api, path);
    return string ? SEND(api, api->NSURL, url_from, string) : NULL;
}

const char *ml_text(const objc_api *api, objc_id string) {
    const char *text = SEND(api, string, text);
    return text ? text : "";
}

bool ml_set_item(const objc_api *api, objc_id dictionary, const char *key, objc_id item) {
    objc_id name = dictionary && item ? ml_string(api, key) : NULL;
    if (name)
        SEND(api, dictionary, set_item, item, name);
    return name != NULL;
}

objc_block ml_block(const objc_api *api, void (*invoke)(void), void *user) {
    static const block_descriptor descriptor = {.size = sizeof(objc_block)};
    return (objc_block){
        .block_class = api->stack_block_class, .invoke = invoke, .descriptor = &descriptor, .user = user};
}

rabbet_status ml_fail(const objc_api *api, objc_id problem, rabbet_status status, const char *deed,
                      rabbet_error *error) {
    const char *cause = ml_text(api, SEND(api, problem, explanation));
    return never_ok(fail(error, status, "Core ML cannot %s: %s", deed, cause[0] ? cause : "it gives no reason"));
}
