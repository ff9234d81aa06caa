/* The devices of a started backend. Looking for any but the CPU loads drivers, so it waits until one is asked for. */
#ifndef RABBET_BACKENDS_DEVICES_H
#define RABBET_BACKENDS_DEVICES_H

#include "backends/registry.h"

/** `name` is a kind, which stands for the first device of that kind, or a vendor's own name in any case. */
rabbet_status backend_find_device(backend *vendor, const char *name, rabbet_backend_device *out_device,
                                  rabbet_error *error);

/** The result lives as long as the backend. */
rabbet_status backend_describe(backend *vendor, const rabbet_backend_info **out_info, rabbet_error *error);

#endif
