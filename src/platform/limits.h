/* This process's resource limits. */
#ifndef RABBET_PLATFORM_LIMITS_H
#define RABBET_PLATFORM_LIMITS_H

typedef struct limits_text {
    char text[192];
} limits_text;

/** Equal in two processes whose children inherit the same limits on memory, files, threads and time. */
limits_text process_describe_limits(void);

#endif
