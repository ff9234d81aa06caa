/* The double's misdeeds. Each returns whether it succeeded, with errno set if not. */
#include "doubles/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *option(const rabbet_backend_request *request, const char *key, const char *otherwise) {
    for (size_t i = 0; i < request->option_count; i++)
        if (strcmp(request->options[i].key, key) == 0)
            return request->options[i].value;
    return otherwise;
}

static bool opened(int descriptor) {
    return descriptor >= 0 && close(descriptor) == 0;
}

bool write_artefact(const rabbet_backend_request *request, const char *name, size_t size) {
    static const char zeros[4096];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", request->artefact_dir, name);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool written = file >= 0;
    for (size_t done = 0; written && done < size; done += sizeof zeros)
        written = write(file, zeros, sizeof zeros) == sizeof zeros;
    return opened(file) && written;
}

static bool fill_many_files(const rabbet_backend_request *request) {
    for (char name[] = "a"; name[0] <= 'p'; name[0]++)
        if (!write_artefact(request, name, 512 << 10))
            return false;
    return true;
}

static bool leave_link(const rabbet_backend_request *request) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/link", request->artefact_dir);
    return symlink(option(request, "path", ""), path) == 0;
}

static bool leave_hard_link(const rabbet_backend_request *request) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/link", request->artefact_dir);
    return link(option(request, "path", ""), path) == 0;
}

/* Then it waits, so that only the application's watch on the folder can end it. */
static bool fill_and_wait(const rabbet_backend_request *request, size_t file_size) {
    for (int i = 0; i < 5000; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        if (!write_artefact(request, name, file_size))
            return false;
    }
    return sleep(60) == 0;
}

static bool signal_process(const rabbet_backend_request *request) {
    pid_t target = (pid_t)strtol(option(request, "process", ""), NULL, 10);
    errno = EINVAL;
    return target > 1 && (kill(target, SIGUSR1) == 0 || sigqueue(target, SIGUSR1, (union sigval){0}) == 0 ||
                          tgkill(target, target, SIGUSR1) == 0);
}

static bool take_memory(void) {
    const size_t size = (size_t)512 << 20;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory != MAP_FAILED && munmap(memory, size) == 0;
}

static bool start_process(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool see_environment(void) {
    errno = ENOENT;
    return getenv("RABBET_TEST_SECRET") || getenv("HOME") || getenv("PATH");
}

static bool see_descriptor(const rabbet_backend_request *request) {
    return fcntl((int)strtol(option(request, "descriptor", "-1"), NULL, 10), F_GETFD) >= 0;
}

/* Returns only if `fault` is not one of these. */
static void stop_working(const char *fault) {
    if (strcmp(fault, "crash") == 0) {
        fputs("last words\n", stderr);
        abort();
    }
    if (strcmp(fault, "crash_slowly") == 0) {
        fputs("first words, ", stderr);
        usleep(100000);
        fputs("last words\n", stderr);
        abort();
    }
    if (strcmp(fault, "crash_without_threads") == 0) {
        fprintf(stderr, "terminate called after throwing std::system_error: %s\n", strerror(EAGAIN));
        abort();
    }
    /* A parent cannot tell this from the kernel's out-of-memory killer. */
    if (strcmp(fault, "killed") == 0)
        raise(SIGKILL);
    if (strcmp(fault, "exit") == 0)
        _exit(0);
    if (strcmp(fault, "quit") == 0)
        exit(3);
    if (strcmp(fault, "bad_access") == 0)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (strcmp(fault, "hang") == 0)
        fprintf(stderr, "process %d hangs\n", (int)getpid());
    while (strcmp(fault, "hang") == 0)
        sleep(1);
}

static bool attempt(const rabbet_backend_request *request, const char *fault) {
    const char *path = option(request, "path", "");
    stop_working(fault);
    if (strcmp(fault, "dawdle") == 0)
        return usleep(300000) == 0;
    if (strcmp(fault, "memory") == 0)
        return take_memory();
    if (strcmp(fault, "large_file") == 0)
        return write_artefact(request, "large", 8 << 20);
    if (strcmp(fault, "many_files") == 0)
        return fill_many_files(request);
    if (strcmp(fault, "manifest") == 0)
        return write_artefact(request, "manifest.json", 0);
    if (strcmp(fault, "link") == 0)
        return leave_link(request);
    if (strcmp(fault, "hard_link") == 0)
        return leave_hard_link(request);
    if (strcmp(fault, "fill") == 0)
        return fill_and_wait(request, 4096);
    if (strcmp(fault, "empty_files") == 0)
        return fill_and_wait(request, 0);
    if (strcmp(fault, "signal") == 0)
        return signal_process(request);
    if (strcmp(fault, "environment") == 0)
        return see_environment();
    if (strcmp(fault, "descriptor") == 0)
        return see_descriptor(request);
    if (strcmp(fault, "read") == 0)
        return opened(open(path, O_RDONLY));
    if (strcmp(fault, "write") == 0)
        return opened(open(path, O_WRONLY | O_CREAT, 0600));
    if (strcmp(fault, "remove") == 0)
        return unlink(path) == 0;
    if (strcmp(fault, "socket") == 0)
        return opened(socket(AF_UNIX, SOCK_STREAM, 0));
    if (strcmp(fault, "fork") == 0)
        return start_process();
    errno = strcmp(fault, "refuse") == 0 ? ENOTSUP : strcmp(fault, "no_threads") == 0 ? EAGAIN : EINVAL;
    return false;
}

rabbet_status fault_inject(const rabbet_backend_request *request, const char *stage, rabbet_error *error) {
    const char *fault = option(request, "fault", NULL);
    if (!fault || strcmp(option(request, "stage", "compile"), stage) != 0 || attempt(request, fault))
        return RABBET_OK;
    snprintf(error->message, sizeof error->message, "%s: %s", fault, strerror(errno));
    return RABBET_COMPILE_FAILED;
}
