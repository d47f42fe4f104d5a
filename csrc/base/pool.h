/* The thread pool: one parallel loop, safe to call from many threads, from a task, and after fork.
 */
#pragma once

#include "base/status.h"
#include "base/threads.h"

/* Runs task `task`. `worker` is below the loop's thread count and picks per-thread scratch. */
typedef ct_status (*ct_task_fn)(void *context, int64_t task, int worker, ct_error *error);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller's among them, and polls for
 * interrupts between tasks. After a failure, the error is that of the lowest failing task. */
ct_status ct_parallel_for(int threads, int64_t count, ct_task_fn run, void *context,
                          ct_error *error);
