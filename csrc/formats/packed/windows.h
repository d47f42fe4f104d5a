/* Windows: entries whose items of x a kernel picks out of registers, in place of loading each.
 *
 * The columns that a band uses often are its hot columns. A product first copies their items of x
 * side by side, which closes the gaps between them. The band's rows then go in groups, one row in
 * each vector lane. Each step of a group names a window, two vectors of that copy; every lane whose
 * next entry lies in the window picks its item from there, and the others sit the step out.
 *
 * Entries that would leave most lanes idle are not stored here, but in the band's slices. */
#pragma once

#include "base/sizes.h"
#include "formats/packed/values.h"

#define CT_MOST_LANES 16
#define CT_STRETCH 16

/* The hot columns among the CT_STRETCH from `first`, as bits. */
typedef struct {
    uint32_t first, hot;
} ct_stretch;

typedef struct {
    int lanes; /* 8 or 16; 0 in a band with no windows */
    int64_t stretch_count, hot_columns, value_count;
    const ct_stretch *stretches;
    const uint32_t *group_steps; /* how many steps each group has; all rows are in a group */
    const uint16_t *lane_rows;   /* within the band; NULL where the lanes are its rows in order */
    const char *steps, *values;
} ct_windows;

/* Narrow values are stored for every lane, with zeros in the idle ones. Wide ones are stored for
 * busy lanes only, and kernels spread them out. */
CT_INLINE bool ct_pads_values(int value_size) {
    return value_size <= 2;
}

/* A step takes one byte for each lane. It holds two uint16: where the window starts in the copy, at
 * a multiple of `lanes`, and a bit for each busy lane. Around those lie the lanes' picks, their
 * places in the window. These are so arranged that a kernel need only repeat the step's 32-bit
 * words across a vector and shift each lane. */
CT_INLINE int ct_start_offset(int lanes) {
    return lanes == 8 ? 4 : 3;
}

CT_INLINE int ct_busy_offset(int lanes) {
    return lanes == 8 ? 6 : 11;
}

CT_INLINE int ct_pick_word(int lanes, int lane) {
    return lanes == 8 ? 0 : lane % 4;
}

CT_INLINE int ct_pick_shift(int lanes, int lane) {
    return lanes == 8 ? 4 * lane : 12 * (lane % 2) + 5 * (lane / 4);
}

CT_INLINE unsigned ct_step_field(const char *step, int offset) {
    uint16_t field;
    memcpy(&field, step + offset, sizeof field);
    return field;
}

/* The place of a busy lane's column among the hot ones. */
CT_INLINE unsigned ct_step_place(const char *step, int lanes, int lane) {
    uint32_t word = ((const uint32_t *)step)[ct_pick_word(lanes, lane)];
    return ct_step_field(step, ct_start_offset(lanes)) +
           (word >> ct_pick_shift(lanes, lane) & (2U * lanes - 1));
}

/* The items in a copy of x for these windows, the last of which may run past the hot columns. */
static inline int64_t ct_copy_length(const ct_windows *windows) {
    return ct_round_up(windows->hot_columns, CT_MOST_LANES) + (int64_t)2 * CT_MOST_LANES;
}
