/* Watching for writes with inotify.
 *
 * A user may have only 128 instances of inotify, so the process has one. A forked child shares that and would take the
 * parent's events, so events are not used. Instead the kernel is asked to end each watch at the first write, and a
 * file is unwritten for as long as its watch exists.
 */
#include "platform/write_watch.h"

#include "platform/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

struct write_watch {
    write_watch *next;
    int file;
    int instance;
    /** The kernel's number, which is the same for all watches of one file and is not used again. */
    int number;
    uint32_t generation;
};

typedef struct descriptor_path {
    char text[32];
} descriptor_path;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Once made it stays open, because closing one that had watches waits several milliseconds for the kernel. */
static int instance = -1;
static uint32_t instance_generation;
static write_watch *watches;

__attribute__((constructor)) static void watch_for_forks(void) {
    static fork_watch watch = {.lock = &lock, .fork_takes_lock = true};
    fork_watch_start(&watch);
}

static descriptor_path path_of(int file) {
    descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", file);
    return path;
}

/* Gives the number of the file's watch, and makes one if it has none. A store through a mapping raises no event until
 * the mapping is closed. */
static int find_or_add(const write_watch *watch) {
    return inotify_add_watch(watch->instance, path_of(watch->file).text,
                             IN_MODIFY | IN_CLOSE_WRITE | IN_ONESHOT | IN_MASK_ADD);
}

static void remove_unless_used(int from, int number) {
    for (const write_watch *watch = watches; watch; watch = watch->next)
        if (watch->instance == from && watch->number == number)
            return;
    inotify_rm_watch(from, number);
    /* The events would otherwise pile up in the kernel. */
    char events[1024];
    while (read(from, events, sizeof events) > 0)
        continue;
}

/* The kernel refuses a lease while anybody has the file open or mapped for writing. It answers only the file's owner.
 */
static bool is_known_to_have_writer(int file) {
    int own = open(path_of(file).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (own < 0)
        return false;
    /* A writer who comes during the lease raises a signal. The usual one would end the host; this one is ignored. */
    bool refused = fcntl(own, F_SETSIG, SIGURG) == 0 && fcntl(own, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    fcntl(own, F_SETLEASE, F_UNLCK);
    close(own);
    return refused;
}

write_watch *write_watch_start(int file) {
    write_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    uint32_t generation = fork_generation();
    pthread_mutex_lock(&lock);
    /* In its parent's instance, a child would end watches that the parent still needs. */
    if (instance < 0 || instance_generation != generation)
        instance = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    instance_generation = generation;
    *watch = (write_watch){.next = watches, .file = file, .instance = instance, .generation = generation};
    watch->number = find_or_add(watch);
    if (watch->number >= 0)
        watches = watch;
    pthread_mutex_unlock(&lock);
    if (watch->number >= 0)
        return watch;
    free(watch);
    return NULL;
}

/* Writers are looked for first, so that one who leaves between the two steps is seen by the second. */
bool write_watch_suspects(const write_watch *watch) {
    if (is_known_to_have_writer(watch->file))
        return true;
    pthread_mutex_lock(&lock);
    int number = find_or_add(watch);
    if (number >= 0 && number != watch->number)
        remove_unless_used(watch->instance, number);
    pthread_mutex_unlock(&lock);
    return number != watch->number;
}

void write_watch_stop(write_watch *watch) {
    if (!watch)
        return;
    bool inherited = watch->generation != fork_generation();
    pthread_mutex_lock(&lock);
    write_watch **link = &watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    if (!inherited)
        remove_unless_used(watch->instance, watch->number);
    pthread_mutex_unlock(&lock);
    free(watch);
}
