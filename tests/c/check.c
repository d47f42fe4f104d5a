#define _DEFAULT_SOURCE
#include "check.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sizes.h"

char context[1024];

static void print_context(int signal_number) {
    (void)!write(STDERR_FILENO, context, strlen(context));
    _exit(128 + signal_number);
}

/* The sanitizers print their own reports, and are told to abort after them. */
void print_context_on_crash(void) {
    signal(SIGABRT, print_context);
#ifndef __SANITIZE_ADDRESS__
    signal(SIGSEGV, print_context);
#endif
}

static _Thread_local uint64_t state;

void seed_random(uint64_t seed) {
    state = seed * 0xd1342543de82ef95;
}

/* SplitMix64. */
int64_t random_below(int64_t bound) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)bound);
}

bool one_in(int n) {
    return random_below(n) == 0;
}

/* A mapping is a page that holds its size, a guard page, the items, and another guard page. */
static void unmap(void *mapping) {
    munmap(mapping, *(size_t *)mapping);
}

ct_array guarded_array(ct_dtype dtype, int64_t length) {
    int64_t page = sysconf(_SC_PAGESIZE), bytes = length * ct_item_size(dtype);
    int64_t room = ct_round_up(bytes, page);
    size_t size = (size_t)(room + 3 * page);
    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED, "cannot map %zu bytes", size);
    *(size_t *)mapping = size;
    char *items = memset(mapping + 2 * page, 0xff, (size_t)room);
    CHECK(!mprotect(items - page, page, PROT_NONE) && !mprotect(items + room, page, PROT_NONE),
          "cannot protect a page");
    ct_array array = {one_in(4) ? items : items + room - bytes, NULL, length, dtype};
    CHECK_OK(ct_array_borrow(&array, mapping, unmap, false, &error));
    return array;
}
