#include "base/threads.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/os.h"
#include "base/sizes.h"

enum {
    WORK_PER_THREAD = 12 * 1000,     /* repays a thread's scratch, and merging its results */
    LEAN_WORK_PER_THREAD = 1500,     /* repays handing a task to a worker that is awake */
    LONG_JOB = 150 * 1000,           /* repays waking the workers */
    MIN_TASK_WORK = 6 * 1000,        /* makes the cost of claiming a task negligible */
    MAX_TASK_WORK = 4 * 1000 * 1000, /* a few milliseconds, so that Ctrl-C is noticed soon */
    TASKS_PER_THREAD = 8,            /* lets the others take over from a slow thread */
    TOLERATED_LOSS_NS = 80 * 1000,
    SERIAL_WORK_PER_LOST_NS = 50, /* keeps the time lost to threads near 2% */
};

static atomic_int thread_limit;

static int threads_from(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)ct_min(ct_max(strtol(text, NULL, 10), 0), CT_MAX_THREADS) : 0;
}

int ct_get_num_threads(void) {
    int threads = atomic_load_explicit(&thread_limit, memory_order_relaxed);
    if (threads) return threads;
    threads = threads_from("CTENSOR_NUM_THREADS");
    if (!threads) threads = threads_from("OMP_NUM_THREADS");
    if (!threads) threads = (int)ct_min(ct_usable_cpus(), CT_MAX_THREADS);
    ct_set_num_threads(threads);
    return threads;
}

void ct_set_num_threads(int threads) {
    atomic_store(&thread_limit, threads);
}

/* ---- Short jobs. Whether threads help them depends on what the machine is doing. ---- */

static _Thread_local struct {
    int64_t burst_work, burst_ends; /* a burst is a run of jobs with only short gaps between */
    int64_t lost_ns;                /* how much longer threads took than one thread would have */
    int64_t serial_work;            /* what is left to do on one thread before trying more again */
} recent;

/* Waking the workers costs the caller microseconds, and they start later still. Short jobs repay
 * that only in a burst, which keeps the workers awake. */
static bool continues_burst(int64_t work) {
    int64_t now = ct_nanoseconds();
    recent.burst_work = work + (now < recent.burst_ends ? recent.burst_work : 0);
    recent.burst_ends = now + 3 * work + CT_SPIN_NS; /* estimates of work are rough */
    return recent.burst_work >= LONG_JOB;
}

/* Handing over a task costs ten times more between some cores than between others, so each loop is
 * timed. Once threads have cost TOLERATED_LOSS_NS more than they saved, short jobs run on one
 * thread for a while. A loop must save a tenth to count as a gain, and no single loop decides. */
void ct_record_loop(int64_t nanoseconds, int64_t alone) {
    int64_t lost = ct_min(nanoseconds - alone * 9 / 10, TOLERATED_LOSS_NS / 4);
    recent.lost_ns = ct_max(recent.lost_ns + lost, 0);
    if (recent.lost_ns < TOLERATED_LOSS_NS) return;
    recent.serial_work = recent.lost_ns * SERIAL_WORK_PER_LOST_NS;
    recent.lost_ns = 0;
}

static int threads_at(int64_t work_per_thread, int64_t work) {
    int threads = (int)ct_min(ct_get_num_threads(), work / work_per_thread);
    if (threads <= 1) return 1;
    recent.serial_work = ct_max(recent.serial_work - work, 0);
    bool in_burst = continues_burst(ct_min(work, LONG_JOB));
    return work >= LONG_JOB || (in_burst && !recent.serial_work) ? threads : 1;
}

int ct_threads_for(int64_t work) {
    return threads_at(WORK_PER_THREAD, work);
}

int ct_lean_threads_for(int64_t work) {
    return threads_at(LEAN_WORK_PER_THREAD, work);
}

int64_t ct_tasks_for(int64_t work, int threads) {
    int64_t balanced = threads > 1 ? (int64_t)threads * TASKS_PER_THREAD : 1;
    int64_t tasks = ct_max(ct_min(balanced, work / MIN_TASK_WORK), work / MAX_TASK_WORK);
    return ct_min(ct_round_up(ct_max(tasks, 1), threads), INT32_MAX);
}
