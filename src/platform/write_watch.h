/* Telling a write to an open file from the other things that move its ctime: chmod, a new link, a rename, an unlink.
 * Its mtime cannot tell them apart, since a writer can set that back. Any thread may call these.
 */
#ifndef RABBET_PLATFORM_WRITE_WATCH_H
#define RABBET_PLATFORM_WRITE_WATCH_H

#include <stdbool.h>

typedef struct write_watch write_watch;

/** Borrows `file` until the watch is stopped. NULL if the system has no watch to give. */
write_watch *write_watch_start(int file);

/** Whether the file may have been written since the start. Ask only if its ctime has moved, since it errs towards yes.
 */
bool write_watch_suspects(const write_watch *watch);

/** Takes NULL. */
void write_watch_stop(write_watch *watch);

#endif
