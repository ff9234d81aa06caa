/* Child processes, on Linux. */
#include "platform/process.h"

#include "base/checked.h"
#include "platform/file.h"
#include "platform/system.h"

#include "platform/syscalls_linux.h"
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool system_make_socket_pair(int out_ends[2]) {
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out_ends) == 0;
}

int system_open_process(pid_t pid) {
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void system_kill_process(pid_t pid, int handle) {
    if (handle < 0 || (syscall(SYS_pidfd_send_signal, handle, SIGKILL, NULL, 0) != 0 && errno != ESRCH))
        kill(pid, SIGKILL);
}

/* The maker of the channel is asked after as well, since a process that it forked may hold its end open. */
static bool parent_has_gone(void) {
    struct ucred maker;
    if (getsockopt(CHILD_CHANNEL, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){sizeof maker}) != 0)
        return false;
    int handle = system_open_process(maker.pid);
    bool gone = handle < 0 && errno == ESRCH;
    struct pollfd signs[] = {{.fd = CHILD_CHANNEL}, {.fd = handle, .events = POLLIN}};
    gone |= poll(signs, COUNT_OF(signs), 0) > 0;
    file_close(&handle);
    return gone;
}

/* closefrom came with glibc 2.34, and the system call behind it with Linux 5.9. */
static void close_inherited(void) {
    if (syscall(SYS_close_range, CHILD_DESCRIPTOR_END, ~0U, 0) == 0)
        return;
    for (long descriptor = sysconf(_SC_OPEN_MAX); descriptor-- > CHILD_DESCRIPTOR_END;)
        close((int)descriptor);
}

void process_become_child(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close_inherited();
    /* A parent that died before that sends no signal, and its order may be waiting in the channel. */
    if (parent_has_gone())
        _exit(1);
}
