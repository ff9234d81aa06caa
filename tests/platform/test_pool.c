/* The allocator for vendors' tensors. */
#include "platform/pool.h"
#include "support/forks.h"

#include <sys/mman.h>

enum {
    SPARE_BYTES = 64
};

typedef struct block {
    uint8_t *bytes;
    size_t size;
    uint8_t mark;
} block;

static void check_and_free(block *held) {
    if (held->size)
        expect(held->bytes[0] == held->mark && memcmp(held->bytes, held->bytes + 1, held->size - 1) == 0);
    pool_free(held->bytes);
    *held = (block){0};
}

TEST(test_blocks_stay_aligned_apart_and_intact_through_frees_and_trims) {
    block blocks[64] = {0};
    for (size_t step = 0; step < 4000; step++) {
        block *held = &blocks[random_next(test) % COUNT_OF(blocks)];
        check_and_free(held);
        size_t limit = (size_t)1 << random_next(test) % 19;
        size_t size = random_next(test) % limit;
        *held = (block){pool_allocate(size), size, (uint8_t)(step % 255 + 1)};
        expect(held->bytes && (uintptr_t)held->bytes % 64 == 0);
        memset(held->bytes, held->mark, size);
        if (step % 200 == 0)
            pool_trim();
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        check_and_free(&blocks[i]);
}

TEST(test_freed_neighbours_merge) {
    void *blocks[3];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = pool_allocate(1000);
    pool_free(blocks[0]);
    pool_free(blocks[2]);
    pool_free(blocks[1]);
    void *merged = pool_allocate(5000);
    assert_ptr_equal(merged, blocks[0]);
    pool_free(merged);
}

TEST(test_trim_gives_back_whole_regions_and_parts_of_them) {
    static const size_t sizes[] = {32 << 20, (96 << 20) - SPARE_BYTES};
    void *anchor = pool_allocate(1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        volatile uint8_t *bytes = pool_allocate(sizes[i]);
        expect(bytes);
        memset((void *)bytes, 1, sizes[i]);
        /* Reading the spare bytes must not fault. */
        (void)bytes[sizes[i] + SPARE_BYTES - 1];
        size_t before = memory_bytes("VmRSS");
        pool_free((void *)bytes);
        pool_trim();
        assert_in_range(memory_bytes("VmRSS"), 0, before - sizes[i] / 2);
    }
    pool_free(anchor);
}

TEST(test_pool_takes_address_space_in_proportion_to_its_use) {
    static void *blocks[256];
    pool_trim();
    size_t before = memory_bytes("VmSize");
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = pool_allocate(300000);
        expect(blocks[i]);
        assert_in_range(memory_bytes("VmSize"), 0, before + 2 * i * 300000 + (8 << 20));
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        pool_free(blocks[i]);
    pool_trim();
    assert_in_range(memory_bytes("VmSize"), 0, before + (1 << 20));
}

/* Results that are kept leave holes between them. Here the older holes cannot be read, so a walk over them crashes. */
static void allocate_beside_unreadable_holes(fixture *test) {
    enum {
        HOLES = 1000,
        READABLE = 20
    };
    static char *holes[HOLES];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < HOLES; i++) {
        holes[i] = pool_allocate(4 * page);
        expect(holes[i] && pool_allocate(4 * page));
    }
    for (size_t i = 0; i < HOLES; i++)
        pool_free(holes[i]);
    for (size_t i = 0; i < HOLES - READABLE; i++) {
        char *header = holes[i] - 1;
        expect(mprotect(header - (uintptr_t)header % page, page, PROT_NONE) == 0);
    }
    for (size_t i = 0; i < 100; i++) {
        void *larger = pool_allocate(i % 2 ? 4 * page + 64 : 16 * page + random_next(test) % page);
        expect(larger);
        pool_free(larger);
    }
}

TEST(test_allocating_and_freeing_do_not_visit_every_hole) {
    pool_trim();
    /* One region holds all the blocks, so the only free span that is large enough lies past the holes. */
    pool_free(pool_allocate(10000 * (size_t)sysconf(_SC_PAGESIZE)));
    expect_in_child(test, allocate_beside_unreadable_holes);
    pool_trim();
}

static atomic_bool stopping;

static void *keep_allocating(void *unused) {
    while (!stopping) {
        pool_free(pool_allocate(1000));
        pool_trim();
        /* The lock is not fair, and under an emulator the fork would wait for it until memory ran out. */
        usleep(20);
    }
    return unused;
}

static void allocate_once(fixture *test) {
    (void)test;
    expect(pool_allocate(1000));
}

TEST(test_child_can_allocate_though_another_thread_did_at_the_fork) {
    pthread_t thread;
    expect(pthread_create(&thread, NULL, keep_allocating, NULL) == 0);
    for (size_t i = 0; i < 30; i++)
        expect_in_child(test, allocate_once);
    stopping = true;
    pthread_join(thread, NULL);
}

TEST(test_impossible_size_gives_null) {
    expect(!pool_allocate(SIZE_MAX) && !pool_allocate(SIZE_MAX / 4));
}
