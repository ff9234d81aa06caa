/* First fit over an address-ordered list of free spans, which keeps the pages in use few and warm. */
#include "platform/pool.h"

#include "base/checked.h"
#include "platform/system.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HEADER_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    REGION_BYTES = 512 << 20
};

/* The header of every span. The header of the next one, or a region's tail, serves as the spare bytes. */
typedef struct span {
    size_t size;
    /** Only while free. */
    struct span *next;
    /** Set in the first span of a region, and 0 in the others. */
    size_t region_size;
} span;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static span *free_spans;

static span *span_after(span *block, size_t size) {
    return (span *)((char *)block + size);
}

static void insert_free(span *block) {
    span *previous = NULL;
    span **link = &free_spans;
    for (; *link && *link < block; link = &previous->next)
        previous = *link;
    block->next = *link;
    *link = block;
    if (block->next && block->next == span_after(block, block->size)) {
        block->size += block->next->size;
        block->next = block->next->next;
    }
    if (previous && block == span_after(previous, previous->size)) {
        previous->size += block->size;
        previous->next = block->next;
    }
}

static span *take_free(size_t size) {
    span **link = &free_spans;
    while (*link && (*link)->size < size)
        link = &(*link)->next;
    span *block = *link;
    if (!block)
        return NULL;
    *link = block->next;
    if (block->size > size) {
        span *rest = span_after(block, size);
        *rest = (span){.size = block->size - size, .next = block->next};
        *link = rest;
        block->size = size;
    }
    return block;
}

static void release_free_spans(void) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    for (span **link = &free_spans; *link;) {
        span *block = *link;
        if (block->size + HEADER_BYTES == block->region_size) {
            *link = block->next;
            munmap(block, block->region_size);
            continue;
        }
        size_t kept = round_up((uintptr_t)block + HEADER_BYTES, page_size) - (uintptr_t)block;
        if (block->size > kept + page_size)
            madvise(span_after(block, kept), (block->size - kept) & ~(page_size - 1), SYSTEM_DISCARD_ADVICE);
        link = &block->next;
    }
}

/* The region's unused tail keeps its spans from merging with those of a region that the kernel puts next to it. */
static bool add_region(size_t size) {
    /* What is free was too small, and would only add to the peak. */
    release_free_spans();
    size_t region_size = round_up(size_max(size + HEADER_BYTES, REGION_BYTES), HUGE_PAGE_BYTES);
    char *mapped =
        mmap(NULL, region_size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return false;
    size_t lead = round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + region_size, HUGE_PAGE_BYTES - lead);
    span *region = (span *)(mapped + lead);
#ifdef MADV_HUGEPAGE
    madvise(region, region_size, MADV_HUGEPAGE);
#endif
    *region = (span){.size = region_size - HEADER_BYTES, .region_size = region_size};
    insert_free(region);
    return true;
}

void *pool_allocate(size_t size) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size, HEADER_BYTES) + HEADER_BYTES;
    pthread_mutex_lock(&lock);
    span *block = take_free(size);
    if (!block && add_region(size))
        block = take_free(size);
    pthread_mutex_unlock(&lock);
    return block ? span_after(block, HEADER_BYTES) : NULL;
}

void pool_free(void *memory) {
    if (!memory)
        return;
    pthread_mutex_lock(&lock);
    insert_free((span *)((char *)memory - HEADER_BYTES));
    pthread_mutex_unlock(&lock);
}

void pool_trim(void) {
    pthread_mutex_lock(&lock);
    release_free_spans();
    pthread_mutex_unlock(&lock);
}
