#include "base/os.h"

#ifdef _WIN32
#include <locale.h>
#include <math.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* A mask covers one group of at most 64 CPUs, so it counts only where someone has narrowed it. */
int ct_usable_cpus(void) {
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed && allowed != all)
        return __builtin_popcountll(allowed);
    return (int)max(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

bool ct_fits_in_memory(int64_t bytes) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    return bytes < CT_ALWAYS_FITS || !GlobalMemoryStatusEx(&memory) ||
           (uint64_t)bytes < memory.ullTotalPhys;
}

/* Large pages take a privilege that ordinary accounts lack. */
void ct_ask_for_huge_pages(void *block, int64_t bytes) {
    (void)block, (void)bytes;
}

int64_t ct_nanoseconds(void) {
    LARGE_INTEGER now, per_second;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&per_second);
    lldiv_t seconds = lldiv(now.QuadPart, per_second.QuadPart);
    return seconds.quot * 1000000000 + seconds.rem * 1000000000 / per_second.QuadPart;
}

_Static_assert(sizeof(SRWLOCK) == sizeof(ct_mutex), "a lock is one pointer");
_Static_assert(sizeof(CONDITION_VARIABLE) == sizeof(ct_condition), "a condition is one pointer");

void ct_lock(ct_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void ct_unlock(ct_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void ct_wait(ct_condition *condition, ct_mutex *held) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)held, INFINITE, 0);
}

void ct_wake_all(ct_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

/* 64-bit Windows has one calling convention, and nobody reads the result, so `run` serves as is. */
bool ct_start_thread(void *(*run)(void *), void *argument) {
    _beginthreadex_proc_type start = (_beginthreadex_proc_type)(void (*)(void))run;
    uintptr_t thread = _beginthreadex(NULL, CT_THREAD_STACK_BYTES, start, argument,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread) CloseHandle((HANDLE)thread);
    return thread != 0;
}

void ct_after_fork(void (*handler)(void)) {
    (void)handler;
}

int ct_current_cpu(void) {
    return -1;
}

bool ct_keep_off_cpu(int cpu) {
    (void)cpu;
    return true;
}

static _locale_t plain_locale;

__attribute__((constructor)) static void make_plain_locale(void) {
    plain_locale = _create_locale(LC_ALL, "C");
}

/* Microsoft's library reads "nan" with every bit of the payload set. */
double ct_parse_double(const char *text, char **end) {
    double value = _strtod_l(text, end, plain_locale);
    return isnan(value) ? copysign(__builtin_nan(""), value) : value;
}

/* It also prints some NaNs as "-nan(ind)", which no reader takes. */
int ct_format_double(char *out, int room, int digits, double value) {
    if (isnan(value)) return snprintf(out, (size_t)room, "%snan", signbit(value) ? "-" : "");
    return _snprintf_l(out, (size_t)room, "%.*g", plain_locale, digits, value);
}
#endif
