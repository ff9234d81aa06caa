/* Compiling a source in the fastest form that passes the worker's check. */
#include "compile/forms.h"

#include "backends/extensions.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "compile/refusal.h"
#include "compile/task.h"

#include <string.h>

/** What a form gives up. */
typedef struct form {
    /** How messages call it. */
    const char *name;
    bool drops_speed_passes;
    bool is_plain;
    bool drops_optimizer;
    /** How many steps it goes down the backend's levels of optimisation. */
    size_t levels_down;
} form;

/* From the fastest. A decoder loses far more with rabbet's operators than with the vendor's optimiser. */
static const form forms[] = {
    {.name = "the usual form"},
    {"the form without rabbet's speed passes", .drops_speed_passes = true},
    {"the plain form", .is_plain = true},
    {"the form with fewer optimisations", .levels_down = 1},
    {"the form with basic optimisations", .levels_down = 2},
    {"the unoptimised form", .drops_optimizer = true},
    {"the unoptimised form without rabbet's speed passes", .drops_speed_passes = true, .drops_optimizer = true},
};

/* Whether the form differs from the usual one. `usual` has its facts, and is NULL if its compile crashed. */
static bool is_another(const form *next, const forms_extension *extension, const json_t *recipe, const json_t *usual) {
    bool optimizes = extension->reference_is_unoptimized && json_is_true(json_object_get(recipe, "optimize"));
    const json_t *has_passes = usual ? json_object_get(usual, "has_speed_passes") : json_object_get(recipe, "rewrite");
    return (!next->drops_speed_passes || json_is_true(has_passes)) &&
           (!next->is_plain || !json_is_string(json_object_get(usual, "plain_form"))) &&
           (!next->drops_optimizer || optimizes) &&
           (!next->levels_down ||
            (optimizes && !json_object_get(json_object_get(recipe, "options"), extension->lower_levels[0].key)));
}

/* NULL when memory has run out. */
static json_t *vary_recipe(const json_t *recipe, const form *chosen, const forms_extension *extension) {
    json_auto_t *varied = json_deep_copy(recipe);
    const rabbet_option *level = chosen->levels_down ? &extension->lower_levels[chosen->levels_down - 1] : NULL;
    bool failed =
        (chosen->drops_speed_passes && json_object_set(varied, "rewrite", json_false())) ||
        (chosen->drops_optimizer && json_object_set(varied, "optimize", json_false())) ||
        (chosen->is_plain && json_object_set(varied, "plain_form", json_true())) ||
        (level && json_object_set_new(json_object_get(varied, "options"), level->key, json_string(level->value)));
    return failed ? NULL : json_incref(varied);
}

static bool differs(const json_t *facts) {
    return strcmp(json_text_at(facts, "check"), CHECK_DIFFERS) == 0;
}

/* `flaw` is what was wrong with the usual form. If even the plainest form differs, the fault is not a form's. */
static rabbet_status note_step_down(json_t *facts, const form *chosen, const char *flaw, rabbet_error *error) {
    char detail[sizeof error->message] = "";
    text_append(detail, sizeof detail, "the usual form was dropped, because %.600s; %s is used, and %.600s", flaw,
                chosen->name, json_text_at(facts, "check_detail"));
    bool agrees = strcmp(json_text_at(facts, "check"), CHECK_AGREES) == 0;
    TRY(facts_set_check(facts, agrees ? CHECK_AGREES : CHECK_UNCHECKED, detail, error));
    return json_object_set(facts, "stepped_down", json_true()) == 0 ? RABBET_OK : fail_memory(error);
}

rabbet_status compile_fastest_form(model_source *source, const compile_environment *environment, backend *vendor,
                                   json_t *recipe, const char *artefact_dir, json_t **out_facts, rabbet_error *error) {
    const forms_extension *extension = task_forms(vendor, format_named(json_text_at(recipe, "format")));
    rabbet_status status = source_compile(source, environment, vendor, recipe, artefact_dir, out_facts, error);
    bool crashed = status == RABBET_COMPILE_CRASHED && json_is_true(json_object_get(recipe, "check")) &&
                   !failure_blames_machine(error->message) && !failure_may_pass(error->message);
    if (!extension || !(status == RABBET_OK ? differs(*out_facts) : crashed))
        return status;
    json_auto_t *usual = json_incref(*out_facts);
    rabbet_error flaw = *error;
    if (usual)
        (void)fail(&flaw, RABBET_RUN_FAILED, "%s", json_text_at(usual, "check_detail"));
    const form *chosen = forms;
    for (const form *next = forms + 1; next < forms + COUNT_OF(forms); next++) {
        if (!is_another(next, extension, recipe, usual))
            continue;
        chosen = next;
        json_auto_t *varied = vary_recipe(recipe, chosen, extension);
        json_decref(*out_facts);
        *out_facts = NULL;
        TRY(varied ? folder_clear(artefact_dir, error) : fail_memory(error));
        status = source_compile(source, environment, vendor, varied, artefact_dir, out_facts, error);
        if (status == RABBET_OK ? !differs(*out_facts) : !failure_is_refusal(status) || status == RABBET_TIMED_OUT)
            break;
    }
    TRY(status);
    return note_step_down(*out_facts, chosen, flaw.message, error);
}
