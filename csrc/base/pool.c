#include "base/pool.h"

#include <fenv.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/compiler.h"
#include "base/interrupt.h"
#include "base/os.h"
#include "base/sizes.h"

/* The gate packs a loop's serial number, whether it still admits workers, and how many are in. */
#define GATE_OPEN (1ULL << 16)
#define GATE_INSIDE (GATE_OPEN - 1)
#define GATE_NEXT_LOOP (GATE_OPEN << 1)
#define GATE_SERIAL(gate) ((gate) / GATE_NEXT_LOOP)

/* Each thread starts on its own run of tasks, so that repeated loops find their data in the same
 * core's cache, and then takes from the far end of the others' runs. */
typedef struct {
    alignas(CT_CACHE_LINE) _Atomic uint64_t bounds; /* first << 32 | end */
} task_run;

typedef struct {
    ct_task_fn run;
    void *context;
    int threads;
    _Atomic int64_t failed_task; /* INT64_MAX until one fails; -1 after an interrupt */
    fenv_t float_mode;
    ct_status status;
    ct_error *error;
} loop;

static struct {
    alignas(CT_CACHE_LINE) _Atomic uint64_t gate;
    atomic_int caller_cpu;
    alignas(CT_CACHE_LINE) loop loop;
    task_run runs[CT_MAX_THREADS];
    alignas(CT_CACHE_LINE) atomic_bool busy; /* whoever sets it owns `loop` and `workers` */
    int workers;
    atomic_int sleepers;
    ct_mutex mutex;
    ct_condition wake, all_left;
    alignas(CT_CACHE_LINE) atomic_bool caller_sleeps;
} pool = {.mutex = CT_MUTEX_INIT, .wake = CT_CONDITION_INIT, .all_left = CT_CONDITION_INIT};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Taking the mutex first keeps a thread that is about to wait from missing the signal. */
static void signal_all(ct_condition *condition) {
    ct_lock(&pool.mutex);
    ct_unlock(&pool.mutex);
    ct_wake_all(condition);
}

/* The next task of a run, or -1. */
static int64_t claim(task_run *run, bool from_front) {
    uint64_t bounds = atomic_load_explicit(&run->bounds, memory_order_relaxed);
    for (;;) {
        uint32_t first = (uint32_t)(bounds >> 32), end = (uint32_t)bounds;
        if (first >= end) return -1;
        uint64_t rest = from_front ? bounds + (1ULL << 32) : bounds - 1;
        if (atomic_compare_exchange_weak(&run->bounds, &bounds, rest))
            return from_front ? first : end - 1;
    }
}

static void record_failure(int64_t task, ct_status status, const ct_error *error) {
    ct_lock(&pool.mutex);
    if (task < pool.loop.failed_task) {
        pool.loop.failed_task = task;
        pool.loop.status = status;
        *pool.loop.error = *error;
    }
    ct_unlock(&pool.mutex);
}

/* How many tasks a thread ran, and when it finished the last. */
typedef struct {
    int64_t tasks, finished;
} share;

static share run_tasks(int worker) {
    const loop *job = &pool.loop;
    share done = {0, 0};
    ct_error error;
    for (int turn = 0; turn < job->threads; turn++) {
        task_run *run = &pool.runs[(worker + turn) % job->threads];
        for (int64_t task; (task = claim(run, turn == 0)) >= 0;) {
            if (task > job->failed_task) continue;
            ct_status status = job->run(job->context, task, worker, &error);
            done = (share){done.tasks + 1, ct_nanoseconds()};
            if (status == CT_OK && worker == 0) status = ct_poll_interrupt(&error);
            if (status != CT_OK)
                record_failure(status == CT_INTERRUPTED ? -1 : task, status, &error);
        }
    }
    return done;
}

/* Returns the gate once it shows a loop other than number `seen`. */
static uint64_t await_loop(uint64_t seen, bool spin) {
    uint64_t gate;
    for (int64_t deadline = ct_nanoseconds() + CT_SPIN_NS; spin && ct_nanoseconds() < deadline;
         relax()) {
        gate = atomic_load(&pool.gate);
        if (GATE_SERIAL(gate) != seen) return gate;
    }
    ct_lock(&pool.mutex);
    pool.sleepers++;
    while (GATE_SERIAL(gate = atomic_load(&pool.gate)) == seen)
        ct_wait(&pool.wake, &pool.mutex);
    pool.sleepers--;
    ct_unlock(&pool.mutex);
    return gate;
}

static void *serve(void *number) {
    int worker = (int)(intptr_t)number;
    bool wanted = false;
    for (uint64_t seen = 0;;) {
        uint64_t gate = await_loop(seen, wanted);
        __builtin_prefetch(&pool.loop); /* each of these is a trip to the caller's core */
        __builtin_prefetch(&pool.runs[worker], 1);
        bool has_own_cpu = ct_keep_off_cpu(pool.caller_cpu);
        while ((gate & GATE_OPEN) && !atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1))
            relax();
        seen = GATE_SERIAL(gate);
        wanted = has_own_cpu && worker < ct_get_num_threads();
        if (!(gate & GATE_OPEN)) continue;
        if (worker < pool.loop.threads) {
            fesetenv(&pool.loop.float_mode);
            run_tasks(worker);
        }
        atomic_fetch_sub(&pool.gate, 1);
        if (pool.caller_sleeps) signal_all(&pool.all_left);
    }
    return NULL;
}

/* The child of a fork has none of the workers, and may have inherited a held lock. */
static void forget_workers(void) {
    pool.gate = 0;
    pool.busy = false;
    pool.workers = 0;
    pool.sleepers = 0;
    pool.caller_sleeps = false;
    pool.mutex = (ct_mutex)CT_MUTEX_INIT;
    pool.wake = (ct_condition)CT_CONDITION_INIT;
    pool.all_left = (ct_condition)CT_CONDITION_INIT;
}

__attribute__((constructor)) static void watch_forks(void) {
    ct_after_fork(forget_workers);
}

/* A worker that cannot be started costs only speed: the others take its tasks. */
static void start_workers(int count) {
    while (pool.workers < count && ct_start_thread(serve, (void *)(intptr_t)(pool.workers + 1)))
        pool.workers++;
}

static void open_loop(int64_t count) {
    int threads = pool.loop.threads;
    start_workers(threads - 1);
    for (int thread = 0; thread < threads; thread++) {
        uint64_t first = (uint64_t)ct_split_point(count, threads, thread);
        uint64_t end = (uint64_t)ct_split_point(count, threads, thread + 1);
        atomic_store_explicit(&pool.runs[thread].bounds, first << 32 | end, memory_order_relaxed);
    }
    atomic_store_explicit(&pool.caller_cpu, ct_current_cpu(), memory_order_relaxed);
    atomic_fetch_add(&pool.gate, GATE_NEXT_LOOP | GATE_OPEN);
    if (pool.sleepers) signal_all(&pool.wake);
}

/* Waits for the workers that came in, never for those still on their way. One that takes longer
 * than `patience` has probably lost its core, and sleeping lets the system move it to this one. */
static void close_loop(int64_t patience) {
    if (!(atomic_fetch_and(&pool.gate, ~GATE_OPEN) & GATE_INSIDE)) return;
    for (int64_t deadline = ct_nanoseconds() + patience; ct_nanoseconds() < deadline; relax())
        if (!(atomic_load(&pool.gate) & GATE_INSIDE)) return;
    ct_lock(&pool.mutex);
    atomic_exchange(&pool.caller_sleeps, true); /* qemu lets Arm's next load pass a plain store */
    while (atomic_load(&pool.gate) & GATE_INSIDE)
        ct_wait(&pool.all_left, &pool.mutex);
    pool.caller_sleeps = false;
    ct_unlock(&pool.mutex);
}

static ct_status run_serially(int64_t count, ct_task_fn run, void *context, ct_error *error) {
    for (int64_t task = 0; task < count; task++) {
        if (task) CT_TRY(ct_poll_interrupt(error));
        CT_TRY(run(context, task, 0, error));
    }
    return CT_OK;
}

ct_status ct_parallel_for(int threads, int64_t count, ct_task_fn run, void *context,
                          ct_error *error) {
    threads = (int)ct_min(threads, count);
    if (threads <= 1 || count > UINT32_MAX || atomic_exchange(&pool.busy, true))
        return run_serially(count, run, context, error);
    pool.loop = (loop){run, context, threads, .failed_task = INT64_MAX, .error = error};
    fegetenv(&pool.loop.float_mode);
    int64_t start = ct_nanoseconds();
    open_loop(count);
    int64_t opened = ct_nanoseconds();
    share own = run_tasks(0);
    int64_t busy = own.tasks ? own.finished - opened : 0;
    close_loop(CT_SPIN_NS / 2 + busy / 4);
    ct_status status = pool.loop.status;
    atomic_store(&pool.busy, false);
    ct_record_loop(ct_nanoseconds() - start, busy / ct_max(own.tasks, 1) * count);
    return status;
}
