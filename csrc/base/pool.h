/* The thread pool: one parallel loop, safe to call from many threads, from a task, and after fork.
 *
 * Work is counted in units of about a nanosecond, the cost of one entry in a plain loop. */
#pragma once

#include "base/status.h"

#define CT_MAX_THREADS 256

/* Runs task `task`. `worker` is below the loop's thread count and picks per-thread scratch. */
typedef ct_status (*ct_task_fn)(void *context, int64_t task, int worker, ct_error *error);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller's among them, and polls for
 * interrupts between tasks. After a failure, the error is that of the lowest failing task. */
ct_status ct_parallel_for(int threads, int64_t count, ct_task_fn run, void *context,
                          ct_error *error);

/* How many threads `work` repays: 1 for small jobs. */
int ct_threads_for(int64_t work);

/* How many tasks to cut `work` into: enough to balance `threads`, and none too long to interrupt.
 * Where results depend on the cuts, pass a constant for `threads`. */
int64_t ct_tasks_for(int64_t work, int threads);

int ct_get_num_threads(void);

/* Takes 1 to CT_MAX_THREADS. */
void ct_set_num_threads(int threads);
