/* macOS cannot be made to tell of stores through a mapping, so a watch would prove nothing. */
#include "platform/write_watch.h"

#include <stddef.h>

write_watch *write_watch_start(int file) {
    (void)file;
    return NULL;
}

bool write_watch_suspects(const write_watch *watch) {
    (void)watch;
    return true;
}

void write_watch_stop(write_watch *watch) {
    (void)watch;
}
