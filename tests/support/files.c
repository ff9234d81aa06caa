/* Files in the scratch folder. */
#include "support/files.h"

#include "support/suite.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPEN_FOLDERS = 16
};

test_path absolute_path(const char *relative) {
    test_path folder;
    test_path path;
    expect(getcwd(folder.text, sizeof folder.text));
    snprintf(path.text, sizeof path.text, "%s/%s", folder.text, relative);
    return path;
}

rabbet_source read_file(const char *path) {
    static alignas(64) char bytes[1 << 20];
    int file = open(path, O_RDONLY);
    expect_that(file >= 0, "cannot open '%s'", path);
    ssize_t size = read(file, bytes, sizeof bytes);
    close(file);
    expect(size >= 0 && (size_t)size < sizeof bytes);
    return (rabbet_source){
        .struct_size = sizeof(rabbet_source), .kind = RABBET_SOURCE_BYTES, .bytes = bytes, .byte_size = (size_t)size};
}

void write_file(const char *path, const void *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    expect_that(file >= 0 && write(file, bytes, size) == (ssize_t)size, "cannot write '%s'", path);
    close(file);
}

void copy_file(const char *from, const char *to) {
    rabbet_source content = read_file(from);
    write_file(to, content.bytes, content.byte_size);
}

void flip_byte(const char *path, long offset) {
    uint8_t byte;
    int file = open(path, O_RDWR);
    expect(file >= 0 && pread(file, &byte, 1, offset) == 1);
    byte ^= 1;
    expect(pwrite(file, &byte, 1, offset) == 1);
    close(file);
}

static size_t match(const char *pattern, test_path *out_first) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    snprintf(out_first->text, sizeof out_first->text, "%s", count ? found.gl_pathv[0] : "");
    globfree(&found);
    return count;
}

size_t count_paths(const char *pattern) {
    test_path first;
    return match(pattern, &first);
}

test_path only_path(const char *pattern) {
    test_path first;
    expect_that(match(pattern, &first) == 1, "'%s' should match one path", pattern);
    return first;
}

static int protect_item(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)place;
    return kind == FTW_SL ? 0 : chmod(path, facts->st_mode & 0555);
}

static int unprotect_item(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)place;
    return kind == FTW_D ? chmod(path, 0700) : 0;
}

static int remove_item(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

void protect_tree(const char *path) {
    expect(nftw(path, protect_item, OPEN_FOLDERS, FTW_PHYS) == 0);
}

void remove_tree(const char *path) {
    expect(nftw(path, unprotect_item, OPEN_FOLDERS, FTW_PHYS) == 0);
    expect(nftw(path, remove_item, OPEN_FOLDERS, FTW_PHYS | FTW_DEPTH) == 0);
}
