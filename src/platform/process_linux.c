/* Child processes, on Linux. */
#include "platform/process.h"

#include "platform/system.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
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

void process_become_child(void) {
    /* If the parent died before this call, the child learns it from the closed channel. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    closefrom(CHILD_DESCRIPTOR_END);
}
