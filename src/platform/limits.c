/* This process's resource limits, on any POSIX system. */
#include "platform/limits.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/machine.h"
#include "platform/system.h"

#include <inttypes.h>
#include <sys/resource.h>

bool process_has_limits(void) {
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
            return true;
    return false;
}

limits_text process_describe_limits(void) {
    static const int resources[] = {RLIMIT_AS,    RLIMIT_CPU,    RLIMIT_DATA, RLIMIT_FSIZE,
                                    RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_STACK};
    limits_text result = {""};
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            text_append(result.text, sizeof result.text, "%" PRIu64 " ", (uint64_t)limit.rlim_cur);
    return result;
}

rabbet_status system_lower_limit(int resource, uint64_t value, rabbet_error *error) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max = value < limit.rlim_cur ? value : limit.rlim_cur;
        if (setrlimit(resource, &limit) == 0)
            return RABBET_OK;
    }
    return fail_system(error, "cannot set the worker's limits");
}
