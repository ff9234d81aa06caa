/* Telling that there is no room left. */
#include "platform/folder.h"
#include "support/host.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* In a child, since the fault cannot be taken back. */
static bool is_full_when_failing(const char *call, int code) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        deny_system_call(call, code);
        _exit(folder_is_full("folder"));
    }
    expect(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(test_a_spent_quota_is_a_full_folder) {
    /* Nothing makes this call. Where there are no filters, as under qemu, this skips before any child has to. */
    deny_system_call("acct", EPERM);
    expect(mkdir("folder", 0700) == 0);
    expect(!folder_is_full("folder"));
    expect(is_full_when_failing("openat", EDQUOT));
    expect(is_full_when_failing("write", EDQUOT));
    expect(is_full_when_failing("fsync", EDQUOT));
    expect(!is_full_when_failing("write", EIO));
    expect(rmdir("folder") == 0);
}
