/* Carrying a vendor's log to the callback. */
#ifndef RABBET_BACKENDS_VENDOR_LOG_H
#define RABBET_BACKENDS_VENDOR_LOG_H

#include "rabbet/backend.h"

void vendor_log(const rabbet_backend_host *host, rabbet_log_level level, const char *vendor, const char *message);

/** One runtime's place among those that can hear what vendors log for the whole process. */
typedef struct log_listener {
    const rabbet_backend_host *host;
    const char *vendor;
    struct log_listener *next;
} log_listener;

void vendor_log_attach(log_listener *listener);
void vendor_log_detach(log_listener *listener);

/** Tells every attached runtime of that vendor. */
void vendor_log_broadcast(rabbet_log_level level, const char *vendor, const char *message);

#endif
