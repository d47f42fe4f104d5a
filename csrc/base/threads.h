/* How many threads and tasks a job should get.
 *
 * Work is counted in units of about a nanosecond, the cost of one entry in a plain loop. */
#pragma once

#include <stdint.h>

#define CT_MAX_THREADS 256

/* How long an idle worker stays awake: long enough to bridge the Python between two calls, short
 * enough not to starve other libraries' pools. */
#define CT_SPIN_NS 100000

int ct_get_num_threads(void);

/* Takes 1 to CT_MAX_THREADS. */
void ct_set_num_threads(int threads);

/* How many threads `work` repays now: 1 for small jobs. Two calls may answer differently. */
int ct_threads_for(int64_t work);

/* The same for a loop that needs no scratch or merging for each thread, and so gains sooner. */
int ct_lean_threads_for(int64_t work);

/* How many tasks to cut `work` into: enough to balance `threads`, and none too long to interrupt.
 * Where results depend on the cuts, pass a constant for `threads`. */
int64_t ct_tasks_for(int64_t work, int threads);

/* For the pool: a loop took `nanoseconds`, where one thread would have needed about `alone`. */
void ct_record_loop(int64_t nanoseconds, int64_t alone);
