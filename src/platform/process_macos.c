/* Child processes, on macOS. */
#include "platform/process.h"

#include "platform/system.h"
#include "platform/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/event.h>
#include <sys/socket.h>
#include <unistd.h>

bool system_make_socket_pair(int out_ends[2]) {
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, out_ends) != 0)
        return false;
    for (size_t i = 0; i < 2; i++) {
        fcntl(out_ends[i], F_SETFD, FD_CLOEXEC);
        /* Not every release heeds MSG_NOSIGNAL. */
        setsockopt(out_ends[i], SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
    }
    return true;
}

int system_open_process(pid_t pid) {
    (void)pid;
    return -1;
}

void system_kill_process(pid_t pid, int handle) {
    (void)handle;
    kill(pid, SIGKILL);
}

static void *die_with_parent(void *unused) {
    pid_t parent = getppid();
    int queue = kqueue();
    struct kevent event = {.ident = (uintptr_t)parent, .filter = EVFILT_PROC, .flags = EV_ADD, .fflags = NOTE_EXIT};
    bool watching = queue >= 0 && kevent(queue, &event, 1, NULL, 0, NULL) == 0;
    int count = 0;
    if (watching) {
        do
            count = kevent(queue, NULL, 0, &event, 1, NULL);
        while (count < 0 && errno == EINTR);
    }
    if (count > 0 || getppid() != parent)
        kill(getpid(), SIGKILL);
    return unused;
}

/* The spawn has closed the other descriptors already. */
void process_become_child(void) {
    /* If the parent died before this call, the child learns it from the closed channel. */
    pthread_t watcher;
    if (thread_start(&watcher, die_with_parent, NULL, NULL) == RABBET_OK)
        pthread_detach(watcher);
}
