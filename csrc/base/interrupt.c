#include "base/interrupt.h"

#include <stdatomic.h>
#include <stddef.h>

#include "base/os.h"

enum { POLL_INTERVAL_NS = 50 * 1000 * 1000 };

static bool (*_Atomic interrupt_check)(void);

void ct_set_interrupt_check(bool (*should_stop)(void)) {
    interrupt_check = should_stop;
}

ct_status ct_poll_interrupt(ct_error *error) {
    static _Thread_local int64_t next_poll;
    bool (*should_stop)(void) = interrupt_check;
    int64_t now = ct_nanoseconds();
    if (!should_stop || now < next_poll) return CT_OK;
    next_poll = now + POLL_INTERVAL_NS;
    return should_stop() ? ct_fail(error, CT_INTERRUPTED, "interrupted") : CT_OK;
}
