/* Lets the host stop a long call. */
#pragma once

#include <stdbool.h>

#include "base/status.h"

/* `should_stop` is called from whichever thread polls, at most every 50 ms for each thread. */
void ct_set_interrupt_check(bool (*should_stop)(void));

/* Costs about as much as reading the clock. ct_parallel_for polls between tasks; a serial loop
 * that can run for seconds polls for itself. */
ct_status ct_poll_interrupt(ct_error *error);

/* Polls on every 65,536th step of a loop that counts from 0. */
static inline ct_status ct_poll_every(int64_t step, ct_error *error) {
    return (step & 0xffff) == 0xffff ? ct_poll_interrupt(error) : CT_OK;
}
