/* What the files that all systems share need from each system's own. Private to this folder. */
#ifndef RABBET_PLATFORM_SYSTEM_H
#define RABBET_PLATFORM_SYSTEM_H

#include "platform/folder.h"

#include <sys/types.h>

#ifdef __APPLE__
/* With no closefrom for the child to call, the kernel is asked to pass on only the descriptors that were named. */
#define SYSTEM_SPAWN_FLAGS POSIX_SPAWN_CLOEXEC_DEFAULT
/* MADV_DONTNEED is only a hint about paging here. */
#define SYSTEM_DISCARD_ADVICE MADV_FREE
#define SYSTEM_VERSION_PRECEDES_SUFFIX true
#else
#define SYSTEM_SPAWN_FLAGS 0
#define SYSTEM_DISCARD_ADVICE MADV_DONTNEED
#define SYSTEM_VERSION_PRECEDES_SUFFIX false
#endif

/** Connected stream sockets, which the caller copies and closes at once. False with errno set. */
bool system_make_socket_pair(int out_ends[2]);

/** A descriptor that names the process for good, or -1 where there is no such thing. */
int system_open_process(pid_t pid);

/** `handle` is from system_open_process. */
void system_kill_process(pid_t pid, int handle);

/** The resolved path of the program or shared library that holds `address`. */
bool system_find_image(const void *address, path_buffer *out_path);

/** Lowers a resource's soft and hard limits to `value`, or to the soft limit if that is less. */
rabbet_status system_lower_limit(int resource, uint64_t value, rabbet_error *error);

#endif
