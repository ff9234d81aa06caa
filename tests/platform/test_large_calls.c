/* Files of 2 GiB and more, under macOS's rule for the size of one call. */
#include "platform/file.h"
#include "support/suite.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /** Calls on this descriptor only count their bytes. */
    COUNTER = 1 << 20
};

static size_t counted;

static ssize_t count_as_macos(size_t size) {
    errno = EINVAL;
    counted += size <= INT_MAX ? size : 0;
    return size <= INT_MAX ? (ssize_t)size : -1;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
ssize_t write(int file, const void *bytes, size_t size) {
    return file == COUNTER ? count_as_macos(size) : syscall(SYS_write, file, bytes, size);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t pread(int file, void *bytes, size_t size, off_t offset) {
    return file == COUNTER ? count_as_macos(size) : syscall(SYS_pread64, file, bytes, size, offset);
}

TEST(test_a_large_file_is_written_and_read_in_pieces) {
    size_t size = (size_t)INT_MAX + 4096;
    void *bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    expect(bytes != MAP_FAILED && file_write(COUNTER, bytes, size));
    expect_ok(file_read(COUNTER, "weight.bin", 0, bytes, size, &test->error));
    expect(counted == 2 * size);
    munmap(bytes, size);
}
