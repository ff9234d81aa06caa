/* What the double can be told to do wrong, by vendor option.
 *
 * "fault" names the deed; see faults.c. "stage" says when: "prepare", "compile" (the default), "optimize" (a compile
 * with the optimiser on), "check" or "load". "path" is the file that a deed is aimed at, and "process" the process.
 */
#ifndef RABBET_TESTS_DOUBLES_FAULTS_H
#define RABBET_TESTS_DOUBLES_FAULTS_H

#include "rabbet/backend.h"

/** Does the request's deed if `stage` is its time. A deed that the system denies is RABBET_COMPILE_FAILED. */
rabbet_status fault_inject(const rabbet_backend_request *request, const char *stage, rabbet_error *error);

/** Writes `size` zeros into a new file among the artefacts. */
bool write_artefact(const rabbet_backend_request *request, const char *name, size_t size);

#endif
