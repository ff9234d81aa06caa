/* Sharing a context's helper threads between its models. */
#include "runtime/thread_budget.h"

#include <stddef.h>

struct budget_waiter {
    struct budget_waiter *next;
};

void budget_init(thread_budget *budget, uint32_t threads) {
    *budget = (thread_budget){.helpers = threads - 1, .free_helpers = threads - 1};
    pthread_mutex_init(&budget->lock, NULL);
    pthread_cond_init(&budget->changed, NULL);
}

void budget_destroy(thread_budget *budget) {
    pthread_cond_destroy(&budget->changed);
    pthread_mutex_destroy(&budget->lock);
}

static struct budget_waiter **link_to(thread_budget *budget, const struct budget_waiter *waiter) {
    struct budget_waiter **link = &budget->queue;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

static uint32_t share_of(const thread_budget *budget, const budget_claim *claim) {
    return claim->helpers < budget->helpers ? claim->helpers : budget->helpers;
}

static bool has_room(const thread_budget *budget, const budget_claim *claim) {
    return claim->runs > 0 || budget->free_helpers >= share_of(budget, claim);
}

static bool wait_for_turn(thread_budget *budget, const budget_claim *claim, const atomic_bool *cancelled) {
    struct budget_waiter self = {NULL};
    *link_to(budget, NULL) = &self;
    bool granted = false;
    while (!granted && !*cancelled) {
        pthread_cond_wait(&budget->changed, &budget->lock);
        granted = budget->queue == &self && has_room(budget, claim);
    }
    *link_to(budget, &self) = self.next;
    pthread_cond_broadcast(&budget->changed);
    return granted;
}

bool budget_acquire(thread_budget *budget, budget_claim *claim, const atomic_bool *cancelled) {
    if (!claim->helpers)
        return true;
    pthread_mutex_lock(&budget->lock);
    bool granted = (!budget->queue && has_room(budget, claim)) || wait_for_turn(budget, claim, cancelled);
    if (granted && claim->runs++ == 0)
        budget->free_helpers -= share_of(budget, claim);
    pthread_mutex_unlock(&budget->lock);
    return granted;
}

void budget_release(thread_budget *budget, budget_claim *claim) {
    if (!claim->helpers)
        return;
    pthread_mutex_lock(&budget->lock);
    /* There is no run to count off in a child that a callback forked during this one. */
    if (claim->runs && --claim->runs == 0)
        budget->free_helpers += share_of(budget, claim);
    if (budget->queue)
        pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

void budget_wake(thread_budget *budget) {
    pthread_mutex_lock(&budget->lock);
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}
