/* All that the core asks of the operating system. os_posix.c and os_windows.c each give it all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* ---- What this process may use of the machine, containers included ---- */

/* The CPUs in the affinity mask, capped by the cgroup's quota. */
int ct_usable_cpus(void);

/* Requests below this are granted without asking the system. */
#define CT_ALWAYS_FITS (64 << 20)

/* Whether `bytes` are less than all the memory that the process could get. Linux grants larger
 * requests and kills the process once it fills them, so they must be refused beforehand. */
bool ct_fits_in_memory(int64_t bytes);

/* A hint for a block from malloc. Page faults cost more than filling the pages, and scattered
 * reads miss the TLB. */
void ct_ask_for_huge_pages(void *block, int64_t bytes);

/* A clock that never goes back. */
int64_t ct_nanoseconds(void);

/* ---- Threads ---- */

#ifdef _WIN32
typedef void *ct_mutex, *ct_condition; /* SRWLOCK and CONDITION_VARIABLE, without windows.h */
#define CT_MUTEX_INIT 0
#define CT_CONDITION_INIT 0
#else
#include <pthread.h>
typedef pthread_mutex_t ct_mutex;
typedef pthread_cond_t ct_condition;
#define CT_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define CT_CONDITION_INIT PTHREAD_COND_INITIALIZER
#endif

void ct_lock(ct_mutex *mutex);
void ct_unlock(ct_mutex *mutex);
void ct_wait(ct_condition *condition, ct_mutex *held);
void ct_wake_all(ct_condition *condition);

/* The same on every system, as their defaults range from 128 KB to this. */
#define CT_THREAD_STACK_BYTES (8 << 20)

/* Starts a thread that nobody joins, and on which no signal handler runs. False if it cannot. */
bool ct_start_thread(void *(*run)(void *), void *argument);

/* Has the child of every later fork call `handler` first. */
void ct_after_fork(void (*handler)(void));

/* The CPU that this thread is on, or -1 where threads are left to the system to place. */
int ct_current_cpu(void);

/* Moves this thread to another CPU if it is on `cpu`, without pinning it. False if it stays. */
bool ct_keep_off_cpu(int cpu);

/* ---- Numbers as text, in the "C" locale whatever the process has chosen ---- */

/* As strtod. */
double ct_parse_double(const char *text, char **end);

/* As snprintf with "%.*g". The text must fit in `room`. */
int ct_format_double(char *out, int room, int digits, double value);
