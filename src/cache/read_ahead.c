/* The files are really read, since Linux cuts a mere hint short at a few megabytes. */
#include "cache/read_ahead.h"

#include "cache/eviction.h"
#include "cache/store.h"
#include "platform/thread.h"

static void *read_newest(void *argument) {
    read_ahead *reader = argument;
    cache_stock stock;
    cache_entry entry = {.hold = -1};
    progress_begin(&reader->work, RABBET_STAGE_PREWARM);
    bool found = stock_take(reader->dir, &stock, NULL) == RABBET_OK && stock.count &&
                 cache_find(reader->dir, &stock.items[0].key, 1, &reader->work, &entry, NULL) == RABBET_OK;
    cache_entry_close(&entry);
    progress_end(&reader->work, found ? stock.items[0].key.hex : "");
    stock_free(&stock);
    return NULL;
}

rabbet_status read_ahead_start(read_ahead *reader, const char *dir, const observer *sink, rabbet_error *error) {
    reader->dir = dir;
    reader->work.sink = sink;
    rabbet_status status = thread_start(&reader->thread, read_newest, reader, error);
    reader->started = status == RABBET_OK;
    return status;
}

void read_ahead_stop(read_ahead *reader) {
    if (!reader->started)
        return;
    reader->work.cancelled = true;
    pthread_join(reader->thread, NULL);
    reader->started = false;
}
