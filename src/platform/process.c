/* Child processes, on any POSIX system. */
#include "platform/process.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a host that closed its stdio, new descriptors have the numbers that the child's are about to take. */
static int copy_above_child_range(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, CHILD_DESCRIPTOR_END);
}

static bool make_socket_pair(int *ours, int *theirs) {
    int ends[2];
    if (!system_make_socket_pair(ends))
        return false;
    *ours = copy_above_child_range(ends[0]);
    *theirs = copy_above_child_range(ends[1]);
    close(ends[0]);
    close(ends[1]);
    return *ours >= 0 && *theirs >= 0;
}

typedef struct child_descriptors {
    int channel;
    int output;
    int file;
} child_descriptors;

/* Returns an errno value. */
static int spawn(const char *path, char *const *environment, const child_descriptors *given, pid_t *out_pid) {
    const int moves[][2] = {{given->output, STDOUT_FILENO},
                            {given->output, STDERR_FILENO},
                            {given->channel, CHILD_CHANNEL},
                            {given->file, CHILD_FILE}};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (size_t i = 0; i < COUNT_OF(moves) && code == 0; i++)
        code = posix_spawn_file_actions_adddup2(&actions, moves[i][0], moves[i][1]);

    /* A session of its own keeps the terminal, and the terminal's signals, away from the child. */
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID | SYSTEM_SPAWN_FLAGS);

    char *const arguments[] = {(char *)path, NULL};
    if (code == 0)
        code = posix_spawn(out_pid, path, &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

rabbet_status process_spawn(const char *path, char *const *environment, int file, child_process *out_child,
                            rabbet_error *error) {
    child_process child = {.handle = -1, .channel = -1, .output = -1};
    child_descriptors given = {.channel = -1, .output = -1, .file = copy_above_child_range(file)};
    bool ready = given.file >= 0 && make_socket_pair(&child.channel, &given.channel) &&
                 make_socket_pair(&child.output, &given.output);
    int code = ready ? spawn(path, environment, &given, &child.pid) : errno;
    file_close(&given.channel);
    file_close(&given.output);
    file_close(&given.file);
    if (!ready || code != 0) {
        file_close(&child.channel);
        file_close(&child.output);
        errno = code;
        return fail_system(error, "cannot start '%s'", path);
    }
    child.handle = system_open_process(child.pid);
    *out_child = child;
    return RABBET_OK;
}

bool process_has_ended(const child_process *child) {
    siginfo_t facts = {0};
    return waitid(P_PID, (id_t)child->pid, &facts, WEXITED | WNOHANG | WNOWAIT) == 0 ? facts.si_pid != 0
                                                                                     : errno == ECHILD;
}

int process_finish(child_process *child) {
    int wait_status = -1;
    pid_t ended = waitpid(child->pid, &wait_status, WNOHANG);
    if (ended == 0) {
        system_kill_process(child->pid, child->handle);
        do
            ended = waitpid(child->pid, &wait_status, 0);
        while (ended < 0 && errno == EINTR);
    }
    file_close(&child->handle);
    file_close(&child->channel);
    file_close(&child->output);
    return ended > 0 ? wait_status : -1;
}
