/* The thread pool's promises, meant to run under TSan. */
#define _DEFAULT_SOURCE
#include "base/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "check.h"

enum { MOST_TASKS = 200, CALLERS = 4, ROUNDS = 300 };

/* Plain integers, so that TSan sees any task or scratch that the pool fails to order. */
typedef struct {
    int threads, rounding;
    int64_t first_failing;
    int runs[MOST_TASKS], scratch[CT_MAX_THREADS];
} loop;

static ct_status count_run(void *context, int64_t task, int worker, ct_error *error) {
    loop *job = context;
    CHECK(worker < job->threads, "worker %d of %d", worker, job->threads);
    CHECK(fegetround() == job->rounding, "a worker has another floating-point mode");
    job->runs[task]++;
    job->scratch[worker]++;
    if (task % 64 == 0) usleep(1); /* lets workers in, however few CPUs there are */
    return task < job->first_failing ? CT_OK : ct_fail(error, CT_INVALID, "%" PRId64, task);
}

static void check_one_loop(void) {
    int64_t count = random_below(MOST_TASKS);
    loop job = {.threads = 1 + (int)random_below(8),
                .rounding = PICK(int, FE_TONEAREST, FE_UPWARD),
                .first_failing = one_in(3) ? random_below(count + 1) : count};
    fesetround(job.rounding);
    ct_error error;
    ct_status status = ct_parallel_for(job.threads, count, count_run, &job, &error);
    CHECK(status == (job.first_failing < count ? CT_INVALID : CT_OK), "status %d", status);
    CHECK(status == CT_OK || atoll(error.message) == job.first_failing, "task %s", error.message);
    for (int64_t task = 0; task < count; task++)
        CHECK(task <= job.first_failing ? job.runs[task] == 1 : job.runs[task] <= 1,
              "task %" PRId64 " ran %d times", task, job.runs[task]);
}

static void *check_many_loops(void *seed) {
    seed_random((uintptr_t)seed);
    for (int round = 0; round < ROUNDS; round++) {
        check_one_loop();
        if (one_in(20)) usleep(500); /* the workers fall asleep */
        if (one_in(20)) ct_set_num_threads(1 + (int)random_below(8));
    }
    return NULL;
}

static void check_rival_callers(void) {
    pthread_t callers[CALLERS];
    for (uintptr_t i = 0; i < CALLERS; i++)
        pthread_create(&callers[i], NULL, check_many_loops, (void *)(i + 1));
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
}

static ct_status run_inner_loop(void *context, int64_t task, int worker, ct_error *error) {
    (void)context, (void)task, (void)worker, (void)error;
    check_one_loop();
    return CT_OK;
}

static bool always(void) {
    return true;
}

static ct_status dawdle(void *started, int64_t task, int worker, ct_error *error) {
    (void)task, (void)worker, (void)error;
    atomic_fetch_add((atomic_int *)started, 1);
    usleep(1000);
    return CT_OK;
}

static void check_interrupt(int threads) {
    enum { TASKS = 100000 };
    atomic_int started = 0;
    ct_error error;
    ct_set_interrupt_check(always);
    CHECK(ct_parallel_for(threads, TASKS, dawdle, &started, &error) == CT_INTERRUPTED, "it ran on");
    CHECK(started < TASKS, "no task was dropped");
    ct_set_interrupt_check(NULL);
}

int main(void) {
    print_context_on_crash();
    check_many_loops(NULL);
    check_rival_callers();
    CHECK_OK(ct_parallel_for(4, 50, run_inner_loop, NULL, &error));
    check_interrupt(1);
    check_interrupt(4);
    check_many_loops(NULL);
    puts("all cases hold");
}
