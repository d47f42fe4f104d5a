#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "base/os.h"

#ifndef _WIN32
#include <inttypes.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/sizes.h"

enum { PATH_SIZE = 512, PAGE = 4096, HUGE_PAGE_WORTH = 4 << 20 };

/* The `field`th number in a cgroup file; 0 where the file is absent or states no limit. */
static int64_t read_limit(const char *folder, const char *name, int field) {
    char path[3 * PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int64_t numbers[2] = {0, 0};
    int found = fscanf(file, "%" SCNd64 " %" SCNd64, &numbers[0], &numbers[1]);
    fclose(file);
    return found > field ? ct_max(numbers[field], 0) : 0;
}

static int64_t cpu_limit(const char *folder) {
    int64_t quota = read_limit(folder, "cpu.max", 0), period = read_limit(folder, "cpu.max", 1);
    if (!quota) {
        quota = read_limit(folder, "cpu.cfs_quota_us", 0);
        period = read_limit(folder, "cpu.cfs_period_us", 0);
    }
    return period ? ct_ceil_div(quota, period) : 0;
}

static int64_t memory_limit(const char *folder) {
    int64_t limit = read_limit(folder, "memory.max", 0);
    return limit ? limit : read_limit(folder, "memory.limit_in_bytes", 0);
}

/* Lowers `limit` to the tightest one in this process's cgroups and their ancestors. A line of
 * /proc/self/cgroup is id:controllers:group, with no controllers under version 2. */
static int64_t apply_cgroups(int64_t limit, int64_t (*limit_in)(const char *folder)) {
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file) return limit;
    char line[PATH_SIZE], folder[2 * PATH_SIZE];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", controllers + 1, group);
            int64_t found = limit_in(folder);
            if (found) limit = ct_min(limit, found);
        }
    }
    fclose(file);
    return limit;
}

int ct_usable_cpus(void) {
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) cpus = CPU_COUNT(&mask);
#endif
    return (int)apply_cgroups(ct_max(cpus, 1), cpu_limit);
}

bool ct_fits_in_memory(int64_t bytes) {
    static _Atomic int64_t known_total;
    if (bytes < CT_ALWAYS_FITS) return true;
    int64_t total = atomic_load(&known_total);
    if (!total) {
        total = ct_mul_sat(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
        total = apply_cgroups(total, memory_limit);
        atomic_store(&known_total, total);
    }
    return bytes < total;
}

void ct_ask_for_huge_pages(void *block, int64_t bytes) {
#ifdef MADV_HUGEPAGE
    uintptr_t into_page = (uintptr_t)block % PAGE;
    if (bytes >= HUGE_PAGE_WORTH)
        madvise((char *)block - into_page, (size_t)bytes + into_page, MADV_HUGEPAGE);
#else
    (void)block, (void)bytes;
#endif
}

int64_t ct_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void ct_lock(ct_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void ct_unlock(ct_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void ct_wait(ct_condition *condition, ct_mutex *held) {
    pthread_cond_wait(condition, held);
}

void ct_wake_all(ct_condition *condition) {
    pthread_cond_broadcast(condition);
}

/* A new thread inherits the signal mask of the one that starts it. */
bool ct_start_thread(void *(*run)(void *), void *argument) {
    pthread_attr_t settings;
    if (pthread_attr_init(&settings) != 0) return false;
    pthread_attr_setdetachstate(&settings, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&settings, CT_THREAD_STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, &settings, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&settings);
    return started;
}

void ct_after_fork(void (*handler)(void)) {
    pthread_atfork(NULL, NULL, handler);
}

#ifdef CPU_COUNT
int ct_current_cpu(void) {
    return sched_getcpu();
}

bool ct_keep_off_cpu(int cpu) {
    if (cpu < 0 || cpu != ct_current_cpu()) return true;
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
    others = allowed;
    CPU_CLR(cpu, &others);
    return sched_setaffinity(0, sizeof others, &others) == 0 &&
           sched_setaffinity(0, sizeof allowed, &allowed) == 0;
}
#else
int ct_current_cpu(void) {
    return -1;
}

bool ct_keep_off_cpu(int cpu) {
    (void)cpu;
    return true;
}
#endif

static locale_t plain_locale;

__attribute__((constructor)) static void make_plain_locale(void) {
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

double ct_parse_double(const char *text, char **end) {
    return strtod_l(text, end, plain_locale);
}

int ct_format_double(char *out, int room, int digits, double value) {
    locale_t before = uselocale(plain_locale);
    int length = snprintf(out, (size_t)room, "%.*g", digits, value);
    uselocale(before);
    return length;
}
#endif
