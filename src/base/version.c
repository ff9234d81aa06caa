/* The library's version. */
#include "rabbet/version.h"

const char *rabbet_version(void) {
    return RABBET_VERSION;
}
