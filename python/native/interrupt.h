/* Ctrl-C during a run. Python's own handler only sets a flag, which nothing reads until the run has ended. */
#ifndef RABBET_PYTHON_INTERRUPT_H
#define RABBET_PYTHON_INTERRUPT_H

#include "rabbet/session.h"

/**
 * rabbet_session_run, cancelled by SIGINT. The signal is held back, and raised again for the handler that was there
 * before. Only the main thread may call it.
 */
rabbet_status run_until_interrupt(rabbet_session *session, rabbet_error *error);

#endif
