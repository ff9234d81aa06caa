/* Sharing a context's helper threads between its models.
 *
 * Each model's vendor keeps threads of its own, which sleep between runs. The budget bounds how many are awake: a
 * model holds its helpers while any of its sessions runs, and runs take their turns in order of arrival.
 */
#ifndef RABBET_RUNTIME_THREAD_BUDGET_H
#define RABBET_RUNTIME_THREAD_BUDGET_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct thread_budget {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t helpers;
    uint32_t free_helpers;
    struct budget_waiter *queue;
} thread_budget;

/** One model's share. One that is larger than the whole budget takes the whole. */
typedef struct budget_claim {
    uint32_t helpers;
    uint32_t runs;
} budget_claim;

void budget_init(thread_budget *budget, uint32_t threads);
void budget_destroy(thread_budget *budget);

/** False if `cancelled` was set, and budget_wake called, before the turn came. */
bool budget_acquire(thread_budget *budget, budget_claim *claim, const atomic_bool *cancelled);
void budget_release(thread_budget *budget, budget_claim *claim);
void budget_wake(thread_budget *budget);

#endif
