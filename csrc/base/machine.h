/* What this process may use of the machine, containers included. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The CPUs in the affinity mask, capped by the cgroup's quota. */
int ct_usable_cpus(void);

/* The CPU that this thread is on, or -1 where the system does not tell. */
int ct_current_cpu(void);

/* Moves this thread to another CPU if it is on `cpu`, without pinning it. False if it stays. */
bool ct_keep_off_cpu(int cpu);

/* Whether `bytes` are less than all the memory that the process could get. Linux grants larger
 * requests and kills the process once it fills them, so they must be refused beforehand. */
bool ct_fits_in_memory(int64_t bytes);

int64_t ct_nanoseconds(void);
