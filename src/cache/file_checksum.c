/* The checksum of the checksums of a file's pieces. */
#include "cache/file_checksum.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/thread.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    PIECE_BYTES = 4 << 20,
    MOST_HELPERS = 7
};

typedef struct checksum_task {
    mapping file;
    const progress *work;
    checksum *sums;
    size_t count;
    atomic_size_t next;
} checksum_task;

static void *sum_pieces(void *argument) {
    checksum_task *task = argument;
    for (size_t i = task->next++; i < task->count && !task->work->cancelled; i = task->next++) {
        void *piece = (void *)(task->file.bytes + i * PIECE_BYTES);
        size_t size = size_min(PIECE_BYTES, task->file.size - i * PIECE_BYTES);
        task->sums[i] = checksum_of(piece, size);
        madvise(piece, size, MADV_DONTNEED);
    }
    return NULL;
}

rabbet_status file_checksum(int file, const char *name, uint32_t threads, const progress *work, checksum *out_sum,
                            rabbet_error *error) {
    checksum_task task = {.work = work};
    TRY(file_map(file, name, &task.file, error));
    task.count = (task.file.size + PIECE_BYTES - 1) / PIECE_BYTES;
    task.sums = calloc(task.count + 1, sizeof *task.sums);
    if (task.sums) {
        pthread_t helpers[MOST_HELPERS];
        size_t wanted = size_min(size_min(threads - 1, MOST_HELPERS), task.count / 2);
        size_t started = 0;
        while (started < wanted && thread_start(&helpers[started], sum_pieces, &task, NULL) == RABBET_OK)
            started++;
        sum_pieces(&task);
        while (started)
            pthread_join(helpers[--started], NULL);
        *out_sum = checksum_of(task.sums, task.count * sizeof *task.sums);
    }
    rabbet_status status = task.sums ? progress_check(work, error) : fail_memory(error);
    free(task.sums);
    file_unmap(&task.file);
    return status;
}
