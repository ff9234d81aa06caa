/* Taking turns at a context's helper threads. */
#include "runtime/thread_budget.h"
#include "support/host.h"

typedef struct contender {
    thread_budget *budget;
    budget_claim *claim;
    pthread_t thread;
    atomic_bool cancelled;
    atomic_bool granted;
} contender;

static const atomic_bool never;

static void *contend(void *argument) {
    contender *self = argument;
    self->granted = budget_acquire(self->budget, self->claim, &self->cancelled);
    return NULL;
}

/* A waiter is opaque, but it starts with its link to the next. */
static size_t queue_length(thread_budget *budget) {
    size_t length = 0;
    pthread_mutex_lock(&budget->lock);
    for (void *waiter = budget->queue; waiter; memcpy(&waiter, waiter, sizeof waiter))
        length++;
    pthread_mutex_unlock(&budget->lock);
    return length;
}

static void join_queue(contender *self, thread_budget *budget, budget_claim *claim) {
    size_t ahead = queue_length(budget);
    *self = (contender){.budget = budget, .claim = claim};
    expect(pthread_create(&self->thread, NULL, contend, self) == 0);
    wait_until(queue_length(budget) == ahead + 1);
}

static bool outcome(contender *self) {
    pthread_join(self->thread, NULL);
    return self->granted;
}

TEST(test_runs_of_one_model_share_its_helpers_and_a_run_without_helpers_never_waits) {
    thread_budget budget;
    budget_claim wide = {.helpers = 3};
    budget_claim alone = {0};
    budget_init(&budget, 4);
    expect(budget_acquire(&budget, &wide, &never));
    expect(budget_acquire(&budget, &wide, &never));
    expect(budget_acquire(&budget, &alone, &never));
    budget_release(&budget, &alone);
    budget_release(&budget, &wide);
    assert_int_equal(budget.free_helpers, 0);
    budget_release(&budget, &wide);
    assert_int_equal(budget.free_helpers, 3);
    budget_destroy(&budget);
}

TEST(test_claim_above_the_budget_takes_all_of_it) {
    thread_budget budget;
    budget_claim wide = {.helpers = 7};
    budget_init(&budget, 3);
    expect(budget_acquire(&budget, &wide, &never));
    assert_int_equal(budget.free_helpers, 0);
    budget_release(&budget, &wide);
    assert_int_equal(budget.free_helpers, 2);
    budget_destroy(&budget);
}

TEST(test_runs_take_turns_in_order_of_arrival) {
    thread_budget budget;
    budget_claim narrow = {.helpers = 1};
    budget_claim wide = {.helpers = 2};
    contender first;
    contender second;
    budget_init(&budget, 3);
    expect(budget_acquire(&budget, &narrow, &never));
    join_queue(&first, &budget, &wide);
    /* There is room for this one, but letting it pass could starve the first. */
    join_queue(&second, &budget, &narrow);
    budget_release(&budget, &narrow);
    expect(outcome(&first) && !second.granted);
    budget_release(&budget, &wide);
    expect(outcome(&second));
    budget_release(&budget, &narrow);
    assert_int_equal(budget.free_helpers, 2);
    budget_destroy(&budget);
}

TEST(test_cancelled_waiter_makes_way_for_the_next) {
    thread_budget budget;
    budget_claim claims[] = {{.helpers = 1}, {.helpers = 2}, {.helpers = 1}};
    contender first;
    contender second;
    budget_init(&budget, 3);
    expect(budget_acquire(&budget, &claims[0], &never));
    join_queue(&first, &budget, &claims[1]);
    join_queue(&second, &budget, &claims[2]);
    first.cancelled = true;
    budget_wake(&budget);
    expect(!outcome(&first) && outcome(&second));
    expect(claims[1].runs == 0 && budget.free_helpers == 0);
    budget_destroy(&budget);
}
