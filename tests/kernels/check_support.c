/* Counting checks, and buffers that notice a stray access. */
#include "check.h"

#include "base/checked.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GUARD_BYTE = 0xa5,
    GUARD_SIZE = 64
};

static unsigned passed_count, failed_count, skipped_count;

bool check_can_run(isa_level isa, const char *name) {
    if (isa_available(isa))
        return true;
    printf("skipped %s: this CPU lacks %s\n", name, isa_name(isa));
    skipped_count++;
    return false;
}

void check_record(isa_level isa, const char *name, bool passed) {
    printf("%s %s (%s)\n", passed ? "ok" : "FAILED", name, isa_name(isa));
    fflush(stdout);
    passed_count += passed;
    failed_count += !passed;
}

int check_finish(void) {
    printf("%u passed, %u failed", passed_count, failed_count);
    if (skipped_count)
        printf(", %u skipped", skipped_count);
    printf("\n");
    return failed_count || !passed_count;
}

uint32_t check_random(void) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(state >> 32);
}

void check_fill_randomly(void *bytes, size_t size) {
    for (size_t index = 0; index < size; index++)
        ((uint8_t *)bytes)[index] = (uint8_t)(check_random() >> 24);
}

bool check_same(const void *actual, const void *expected, size_t size, size_t element_size) {
    if (memcmp(actual, expected, size) == 0)
        return true;
    uint32_t found = 0, wanted = 0;
    size_t index = 0;
    for (; found == wanted; index++) {
        memcpy(&found, (const uint8_t *)actual + index * element_size, element_size);
        memcpy(&wanted, (const uint8_t *)expected + index * element_size, element_size);
    }
    printf("element %zu is 0x%" PRIx32 "; it should be 0x%" PRIx32 "\n", index - 1, found, wanted);
    return false;
}

fenced fenced_create(const void *contents, size_t size, placement where) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    fenced buffer = {.size = size, .region_size = round_up(size + 2 * (size_t)GUARD_SIZE, page)};
    uint8_t *mapped = mmap(NULL, buffer.region_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED || mprotect(mapped + page, buffer.region_size, PROT_READ | PROT_WRITE) != 0) {
        perror("mapping a fenced buffer");
        exit(1);
    }
    buffer.region = memset(mapped + page, GUARD_BYTE, buffer.region_size);
    buffer.bytes = buffer.region;
    if (where == AT_LAST_FENCE)
        buffer.bytes += buffer.region_size - size;
    if (where == MISALIGNED)
        buffer.bytes += 1 + check_random() % (GUARD_SIZE - 1);
    if (contents)
        memcpy(buffer.bytes, contents, size);
    return buffer;
}

static bool is_guard(const uint8_t *bytes, size_t size) {
    return size == 0 || (bytes[0] == GUARD_BYTE && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool fenced_release(fenced *buffer) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t before = (size_t)(buffer->bytes - buffer->region);
    bool intact = is_guard(buffer->region, before) &&
                  is_guard(buffer->bytes + buffer->size, buffer->region_size - before - buffer->size);
    if (!intact)
        printf("bytes outside a buffer of %zu were written\n", buffer->size);
    munmap(buffer->region - page, buffer->region_size + 2 * page);
    return intact;
}
