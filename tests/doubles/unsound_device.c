/* The double, but with a device that runs wrongly in the way that the variable FLAW names. */
#include "rabbet/backend.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ELEMENTS = 16
};

struct rabbet_backend_session {
    pthread_t creator;
    bool of_first_model;
    rabbet_tensor input;
    float input_at_bind[MOST_ELEMENTS];
    float *bound;
    float own[MOST_ELEMENTS];
    float *result;
    float last_input[MOST_ELEMENTS];
    unsigned binds;
    unsigned runs;
    bool trimmed;
};

static bool flaw_is(const char *name) {
    const char *flaw = getenv("FLAW");
    return flaw && strcmp(flaw, name) == 0;
}

static rabbet_status refuse(rabbet_error *error, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return RABBET_RUN_FAILED;
}

/* As if nothing had been stored. */
static void move_cache_aside(void) {
    const char *cache = getenv("RABBET_CACHE_DIR");
    char aside[PATH_MAX];
    if (cache && snprintf(aside, sizeof aside, "%s.aside", cache) > 0)
        rename(cache, aside);
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    static const rabbet_backend_model *first_model;
    if (!first_model && flaw_is("empties the cache"))
        move_cache_aside();
    first_model = first_model ? first_model : model;
    *out_session = malloc(sizeof **out_session);
    if (!*out_session)
        return refuse(error, "no memory");
    **out_session = (rabbet_backend_session){.creator = pthread_self(), .of_first_model = model == first_model};
    return RABBET_OK;
}

static void destroy_session(rabbet_backend_session *session) {
    free(session);
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    if (index > 0 || tensor->dtype != RABBET_FLOAT32 || tensor->byte_size > sizeof session->own)
        return refuse(error, "the device takes one short float tensor");
    session->input = *tensor;
    session->binds += !session->trimmed;
    memcpy(session->input_at_bind, tensor->data, tensor->byte_size);
    return RABBET_OK;
}

static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    session->bound = tensor ? tensor->data : NULL;
    return index == 0 ? RABBET_OK : refuse(error, "the device gives one output");
}

static float bias(const rabbet_backend_session *session) {
    if (flaw_is("drifts"))
        return (float)session->runs;
    if (flaw_is("jitters"))
        return (float)session->runs * 1e-6F;
    if (flaw_is("gives NaN"))
        return __builtin_nanf("");
    return (flaw_is("reloads wrongly") && !session->of_first_model) || (flaw_is("trims weights") && session->trimmed)
               ? 1
               : 0;
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    static float shared[MOST_ELEMENTS];
    if (flaw_is("needs its thread") && !pthread_equal(session->creator, pthread_self()))
        return refuse(error, "this is another thread");
    float *given = session->input.data;
    const float *values = flaw_is("reads at bind") ? session->input_at_bind : given;
    values = flaw_is("ignores rebinding") && session->binds > 1 ? session->last_input : values;
    size_t count = session->input.byte_size / sizeof *values;
    bool shares = flaw_is("shares results") && pthread_equal(session->creator, pthread_self());
    session->result = session->bound ? session->bound : shares ? shared : session->own;
    for (size_t i = session->bound && flaw_is("leaves a gap"); i < count; i++)
        session->result[i] = values[i] + 1 + bias(session);
    if (session->bound && flaw_is("overruns"))
        session->bound[count] = 0;
    if (flaw_is("writes its input"))
        given[0] = 100;
    memmove(session->last_input, values, session->input.byte_size);
    session->runs++;
    return RABBET_OK;
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    *out_tensor = session->input;
    out_tensor->data = session->result;
    return index == 0 ? RABBET_OK : refuse(error, "the device gives one output");
}

static rabbet_status trim(rabbet_backend_session *session, rabbet_error *error) {
    (void)error;
    session->trimmed = true;
    return RABBET_OK;
}

const rabbet_backend *rabbet_backend_entry(void) {
    static rabbet_backend table;
    void *library = dlopen(TEST_DOUBLE, RTLD_NOW | RTLD_LOCAL);
    const rabbet_backend *(*entry)(void) = library ? dlsym(library, "rabbet_backend_entry") : NULL;
    if (!entry)
        return NULL;
    table = *entry();
    table.create_session = create_session;
    table.destroy_session = destroy_session;
    table.bind_input = bind_input;
    table.bind_output = bind_output;
    table.run = run;
    table.get_output = get_output;
    table.trim = trim;
    return &table;
}
