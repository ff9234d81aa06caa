/* The forms in which one recipe can be compiled on one backend, from the fastest to the plainest. */
#ifndef RABBET_COMPILE_FORMS_H
#define RABBET_COMPILE_FORMS_H

#include "compile/source.h"

/**
 * Like source_compile, but while a form crashes the compiler or fails the check, it compiles the next. The facts then
 * have "stepped_down", and their "check_detail" says why.
 */
rabbet_status compile_fastest_form(model_source *source, const compile_environment *environment, backend *vendor,
                                   json_t *recipe, const char *artefact_dir, json_t **out_facts, rabbet_error *error);

#endif
