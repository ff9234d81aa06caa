/* Vendors differ on whether external data may be a link, as it is in a hub's cache. */
#ifndef RABBET_BACKENDS_SOURCE_LINKS_H
#define RABBET_BACKENDS_SOURCE_LINKS_H

#include "rabbet/backend.h"

/** Whether any of the source's external files leads out of its folder. rabbet has vetted where they lead. */
bool source_links_leave_folder(const rabbet_backend_request *request);

#endif
