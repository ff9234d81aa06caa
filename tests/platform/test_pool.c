/* The allocator for vendors' tensors. */
#include "platform/pool.h"
#include "support/host.h"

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

TEST(test_impossible_size_gives_null) {
    expect(!pool_allocate(SIZE_MAX) && !pool_allocate(SIZE_MAX / 4));
}
