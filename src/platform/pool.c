/* Segregated fit: free spans are listed by size class and know their neighbours, so neither allocating nor freeing
 * takes longer as the pool fills. */
#include "platform/pool.h"

#include "base/checked.h"
#include "platform/fork.h"
#include "platform/system.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    HEADER_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    LEAST_GROWTH_BYTES = 4 << 20,
    MOST_GROWTH_BYTES = 512 << 20,
    /** Each power of two is split into four classes. */
    CLASS_BITS = 2,
    CLASS_COUNT = 64 << CLASS_BITS,
    /** How many spans of a request's own class, which may be too small, are tried before a larger class. */
    MOST_TRIES = 8
};

/* The header of every span. The header of the next one, or a region's unused tail, serves as the spare bytes. */
typedef struct span {
    /** With the header. */
    size_t size;
    /** The neighbour at the lower address; NULL at the start of a region. */
    struct span *below;
    /** No span follows in the region. A header there to say so would take up a whole huge page. */
    bool is_last;
    /** It is a mapping of its own, from pool_reserve. */
    bool is_reserved;
    /** The next free span of the class. */
    struct span *next;
    /** What points to this span in its class's list; NULL unless it is free. */
    struct span **link;
} span;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static span *free_spans[CLASS_COUNT];
/* A bit for each class that has a free span. */
static uint64_t occupied[CLASS_COUNT / 64];
static size_t mapped_bytes;

__attribute__((constructor)) static void watch_for_forks(void) {
    static fork_watch watch = {.lock = &lock, .fork_takes_lock = true};
    fork_watch_start(&watch);
}

static span *span_at(span *block, size_t offset) {
    return (span *)((char *)block + offset);
}

static size_t class_of(size_t size) {
    size_t power = 63 - (size_t)__builtin_clzll(size);
    return (power << CLASS_BITS) + (size >> (power - CLASS_BITS)) % (1U << CLASS_BITS);
}

/* Makes the `size` bytes at `block` one free span. Its `below` and `is_last` are set already. */
static void list_span(span *block, size_t size) {
    size_t size_class = class_of(size);
    block->size = size;
    if (!block->is_last)
        span_at(block, size)->below = block;
    block->link = &free_spans[size_class];
    block->next = free_spans[size_class];
    if (block->next)
        block->next->link = &block->next;
    free_spans[size_class] = block;
    occupied[size_class / 64] |= 1ULL << size_class % 64;
}

static void unlist_span(span *block) {
    size_t size_class = class_of(block->size);
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    block->link = NULL;
    if (!free_spans[size_class])
        occupied[size_class / 64] &= ~(1ULL << size_class % 64);
}

static span *find_span(size_t size) {
    size_t size_class = class_of(size);
    span *block = free_spans[size_class];
    for (size_t tries = 0; block && tries < MOST_TRIES; tries++, block = block->next)
        if (block->size >= size)
            return block;
    for (size_t first = size_class + 1; first < CLASS_COUNT; first = round_up(first + 1, 64)) {
        uint64_t larger = occupied[first / 64] >> first % 64;
        if (larger)
            return free_spans[first + (size_t)__builtin_ctzll(larger)];
    }
    return NULL;
}

/* Unmaps the regions that are wholly free, and discards the free pages of the others in units of `granule`. */
static void release_free_spans(size_t granule) {
    for (size_t size_class = class_of(granule - HEADER_BYTES); size_class < CLASS_COUNT; size_class++) {
        for (span *block = free_spans[size_class], *next; block; block = next) {
            next = block->next;
            size_t kept = round_up((uintptr_t)block + HEADER_BYTES, granule) - (uintptr_t)block;
            if (!block->below && block->is_last) {
                unlist_span(block);
                mapped_bytes -= block->size + HEADER_BYTES;
                munmap(block, block->size + HEADER_BYTES);
            } else if (block->size >= kept + granule) {
                madvise(span_at(block, kept), (block->size - kept) & ~(granule - 1), SYSTEM_DISCARD_ADVICE);
            }
        }
    }
}

/* Returns the region's one span, which has at least `size` bytes. */
static span *map_region(size_t size) {
    size_t region_size = round_up(size + HEADER_BYTES, HUGE_PAGE_BYTES);
    char *mapped =
        mmap(NULL, region_size + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + region_size, HUGE_PAGE_BYTES - lead);
    span *region = (span *)(mapped + lead);
#ifdef MADV_HUGEPAGE
    madvise(region, region_size, MADV_HUGEPAGE);
#endif
    mapped_bytes += region_size;
    *region = (span){.is_last = true};
    list_span(region, region_size - HEADER_BYTES);
    return region;
}

/* The pool grows by half, so a small model takes little address space and a large one few regions. */
static span *grow(size_t size) {
    size_t total = mapped_bytes + size_min(size_max(mapped_bytes / 2, LEAST_GROWTH_BYTES), MOST_GROWTH_BYTES);
    /* What is free was too small, and would only add to the peak. The new region makes up for those that go, so runs
     * that repeat soon stop growing the pool. */
    release_free_spans(HUGE_PAGE_BYTES);
    size_t generous = total - mapped_bytes - HEADER_BYTES;
    span *region = generous > size ? map_region(generous) : NULL;
    /* A limit on the address space may leave room for just the request. */
    return region ? region : map_region(size);
}

void *pool_allocate(size_t size) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size, HEADER_BYTES) + HEADER_BYTES;
    pthread_mutex_lock(&lock);
    span *block = find_span(size);
    if (!block)
        block = grow(size);
    if (block)
        unlist_span(block);
    if (block && block->size > size) {
        span *rest = span_at(block, size);
        *rest = (span){.below = block, .is_last = block->is_last};
        list_span(rest, block->size - size);
        *block = (span){.size = size, .below = block->below};
    }
    pthread_mutex_unlock(&lock);
    return block ? span_at(block, HEADER_BYTES) : NULL;
}

void *pool_reserve(size_t size) {
    if (size < HUGE_PAGE_BYTES || size > SIZE_MAX / 2)
        return pool_allocate(size);
    size += 2 * (size_t)HEADER_BYTES;
    span *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
#ifdef MADV_NOHUGEPAGE
    madvise(block, size, MADV_NOHUGEPAGE);
#endif
    *block = (span){.size = size, .is_reserved = true};
    return span_at(block, HEADER_BYTES);
}

void pool_free(void *memory) {
    if (!memory)
        return;
    span *block = (span *)((char *)memory - HEADER_BYTES);
    if (block->is_reserved) {
        munmap(block, block->size);
        return;
    }
    pthread_mutex_lock(&lock);
    span *first = block->below && block->below->link ? block->below : block;
    span *last = !block->is_last && span_at(block, block->size)->link ? span_at(block, block->size) : block;
    if (first != block)
        unlist_span(first);
    if (last != block)
        unlist_span(last);
    first->is_last = last->is_last;
    list_span(first, (size_t)((char *)last - (char *)first) + last->size);
    pthread_mutex_unlock(&lock);
}

void pool_trim(void) {
    pthread_mutex_lock(&lock);
    release_free_spans((size_t)sysconf(_SC_PAGESIZE));
    pthread_mutex_unlock(&lock);
}
