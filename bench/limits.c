/* What the machine can do at best, for judging a decoder.
 *
 *     limits FILE THREADS
 *
 * It answers the line "multiply" with the rate of int8 operations that never leave their registers, and "read" with the
 * rate at which it reads the mapped file. Both are in thousands of millions a second, over all threads.
 */
#include "base/clock.h"
#include "kernels/matmul/variants.h"
#include "kernels/prefetch.h"
#include "measure.h"
#include "platform/file.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROUNDS = 20000000,
    MOST_THREADS = 256
};

/* Twelve independent chains exceed the latency times the pipes of any core. */
#define CHAINS(instruction) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr"
#define REPEAT(instruction, ...)                 \
    for (int round = 0; round < ROUNDS; round++) \
    __asm__ volatile(CHAINS(instruction)::: __VA_ARGS__)
#define TWELVE(r) r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9", r "10", r "11"

typedef struct share {
    mapping bytes;
    double amount;
} share;

/* Each instruction counts two operations for each of its products. */
static void *multiply(void *user) {
    isa_level isa = matmul_best_variant()->isa;
    int products = 0;
#if defined(__x86_64__)
    if (isa == ISA_AVX512_VNNI)
        REPEAT("vpdpbusd %%zmm12, %%zmm13, %%zmm\\n", TWELVE("xmm"));
    else if (isa == ISA_AVX_VNNI)
        REPEAT("%{vex%} vpdpbusd %%ymm12, %%ymm13, %%ymm\\n", TWELVE("xmm"));
    else if (isa == ISA_AVX2)
        REPEAT("vpmaddubsw %%ymm12, %%ymm13, %%ymm14; vpaddw %%ymm14, %%ymm\\n, %%ymm\\n", TWELVE("xmm"), "xmm14");
    products = isa == ISA_AVX512_VNNI ? 64 : isa == ISA_PLAIN ? 0 : 32;
#elif defined(__aarch64__)
    if (isa == ISA_NEON_I8MM)
        REPEAT(".arch armv8.2-a+i8mm\nsmmla v\\n\\().4s, v12.16b, v13.16b", TWELVE("v"));
    else if (isa == ISA_NEON_DOT)
        REPEAT(".arch armv8.2-a+dotprod\nsdot v\\n\\().4s, v12.16b, v13.16b", TWELVE("v"));
    products = isa == ISA_NEON_I8MM ? 32 : isa == ISA_NEON_DOT ? 16 : 0;
#endif
    ((share *)user)->amount = 2.0 * products * 12 * ROUNDS;
    return NULL;
}

static void *read_through(void *user) {
    share *part = user;
    for (size_t offset = 0; offset < part->bytes.size; offset += CACHE_LINE) {
        prefetch_far(part->bytes.bytes, offset + 8192);
        (void)*(const volatile uint8_t *)(part->bytes.bytes + offset);
    }
    part->amount = (double)part->bytes.size;
    return NULL;
}

int main(int argc, char **argv) {
    size_t count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    mapping file;
    if (count < 1 || count > MOST_THREADS || file_map_path(argv[1], &file, NULL) != RABBET_OK)
        subject_fail("usage: limits FILE THREADS");
    read_through(&(share){.bytes = file});
    printf("{\"isa\": \"%s\"}\n", isa_name(matmul_best_variant()->isa));
    char line[64];
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        pthread_t threads[MOST_THREADS];
        share parts[MOST_THREADS];
        double amount = 0;
        uint64_t start = clock_ns();
        for (size_t i = 0; i < count; i++) {
            parts[i] = (share){.bytes = {file.bytes + file.size / count * i, file.size / count}};
            if (pthread_create(&threads[i], NULL, line[0] == 'm' ? multiply : read_through, &parts[i]) != 0)
                subject_fail("cannot start a thread");
        }
        for (size_t i = 0; i < count; i++) {
            pthread_join(threads[i], NULL);
            amount += parts[i].amount;
        }
        printf("{\"rate\": %f}\n", amount / (double)(clock_ns() - start));
    }
    return 0;
}
