#include "ops/random.h"

#include <math.h>

#include "base/interrupt.h"
#include "formats/convert.h"

enum {
    BATCH = 64, /* draws made before any is used, so that their cache misses overlap */
    LARGEST_INTEGER = 100,
};

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* Uniform on 0 to bound - 1, by Lemire's method: the high half of a product, drawn again in the
 * rare case that would bias it. */
static int64_t next_below(uint64_t *state, uint64_t bound) {
    for (;;) {
        __uint128_t product = (__uint128_t)next_bits(state) * bound;
        uint64_t low = (uint64_t)product;
        if (low >= bound || low >= -bound % bound) return (int64_t)(product >> 64);
    }
}

/* A hash set of positions that is always sorted: the hash preserves order, and an insertion pushes
 * larger keys to the right. Random keys keep the runs short. A slot holds position + 1, or 0. */
typedef struct {
    ct_array slots;
    double slots_per_position;
} ordered_set;

static void ordered_set_release(ordered_set *set) {
    ct_array_release(&set->slots);
}

static int64_t home_slot(const ordered_set *set, int64_t position) {
    return (int64_t)((double)position * set->slots_per_position);
}

/* Adds `position` and returns true, unless it is there already. The last slot must be empty. */
static bool insert(ordered_set *set, int64_t position) {
    int64_t *slot = (int64_t *)set->slots.data + home_slot(set, position), key = position + 1;
    while (*slot && *slot < key)
        slot++;
    if (*slot == key) return false;
    for (; key; slot++) {
        int64_t pushed = *slot;
        *slot = key;
        key = pushed;
    }
    return true;
}

/* Keeps the last slot empty, by adding another once a run has reached it. */
static ct_status keep_end_free(ordered_set *set, ct_error *error) {
    int64_t length = set->slots.length;
    if (!((int64_t *)set->slots.data)[length - 1]) return CT_OK;
    CT_TRY(ct_array_resize(&set->slots, length + 1, error));
    ((int64_t *)set->slots.data)[length] = 0;
    return CT_OK;
}

/* Moves the first `count` positions to the front of the slots, and hands those over. */
static ct_array take_positions(ordered_set *set, int64_t count) {
    int64_t *slots = set->slots.data;
    for (int64_t from = 0, to = 0; to < count; from++) {
        int64_t key = slots[from];
        slots[to] = key - 1;
        to += key != 0;
    }
    set->slots.length = count;
    return ct_array_move(&set->slots);
}

/* `count` distinct positions below `size`, sorted. Floyd's sampling takes one draw for each at any
 * density, and since no draw depends on the set, a batch of slots can be fetched ahead. */
static ct_status choose_positions(ct_array *out, int64_t size, int64_t count, uint64_t *state,
                                  ct_error *error) {
    int64_t homes = ct_min(size, ct_add_sat(count, count));
    CT_SCOPED(ordered_set) set = {.slots_per_position = (double)homes / (double)ct_max(size, 1)};
    CT_TRY(ct_array_zeros(&set.slots, CT_I64, ct_add_sat(homes, 1), error));
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t draws[BATCH], n = ct_min(BATCH, count - done), newest = size - count + done;
        for (int64_t i = 0; i < n; i++) {
            draws[i] = next_below(state, (uint64_t)(newest + i + 1));
            __builtin_prefetch((int64_t *)set.slots.data + home_slot(&set, draws[i]));
        }
        for (int64_t i = 0; i < n; i++) {
            if (!insert(&set, draws[i])) insert(&set, newest + i);
            CT_TRY(keep_end_free(&set, error));
            CT_TRY(ct_poll_every(done + i, error));
        }
    }
    *out = take_positions(&set, count);
    return CT_OK;
}

/* Integers from 1 to LARGEST_INTEGER, or floats in (0, 1] that `dtype` holds exactly. */
static double next_value(uint64_t *state, ct_dtype dtype) {
    switch (dtype) {
    case CT_F16: return (double)((next_bits(state) >> 53) + 1) * 0x1p-11;
    case CT_F32: return (double)((next_bits(state) >> 40) + 1) * 0x1p-24;
    case CT_F64: return (double)((next_bits(state) >> 11) + 1) * 0x1p-53;
    default: return (double)(next_below(state, LARGEST_INTEGER) + 1);
    }
}

static ct_status fill_values(const ct_array *values, uint64_t *state, ct_error *error) {
    ct_array parts = *values;
    if (ct_dtypes[parts.dtype].kind == CT_KIND_COMPLEX) {
        parts.dtype = parts.dtype == CT_C64 ? CT_F32 : CT_F64;
        parts.length *= 2;
    }
    for (int64_t done = 0; done < parts.length; done += BATCH) {
        double batch[BATCH];
        int64_t n = ct_min(BATCH, parts.length - done);
        for (int64_t i = 0; i < n; i++)
            batch[i] = next_value(state, parts.dtype);
        ct_cast(parts.dtype, ct_array_item(&parts, done), CT_F64, batch, sizeof *batch, n);
        CT_TRY(ct_poll_every(done + BATCH - 1, error));
    }
    return CT_OK;
}

/* The COO tensor of the chosen positions, counted in blocks, with a block of values for each. */
static ct_status draw_grid(ct_sparse *grid, const ct_random_spec *spec, ct_error *error) {
    int64_t sides[CT_MAX_RANK];
    for (int axis = 0; axis < spec->ndim; axis++)
        sides[axis] = spec->shape[axis] / (axis < 2 ? spec->block[axis] : 1);
    int64_t size = ct_shape_size(spec->ndim, sides);
    if (size == INT64_MAX)
        return ct_fail(error, CT_OVERFLOW, "the number of elements of shape %s overflows int64",
                       ct_format_shape(spec->ndim, spec->shape).text);
    double wanted = rint(spec->density * (double)size);
    int64_t count = wanted < (double)size ? (int64_t)wanted : size;

    uint64_t seed = spec->seed, state = next_bits(&seed);
    CT_SCOPED(ct_array) positions = {0};
    CT_TRY(choose_positions(&positions, size, count, &state, error));
    CT_TRY(ct_coo_new(grid, spec->dtype, spec->ndim, sides, count, error));
    CT_TRY(ct_coo_unravel(grid, &positions, error));
    ct_array_release(&positions);
    int64_t stored = ct_mul_sat(count, ct_mul_sat(spec->block[0], spec->block[1]));
    if (stored != count) {
        ct_array_release(&grid->values);
        CT_TRY(ct_array_new(&grid->values, spec->dtype, stored, error));
    }
    return fill_values(&grid->values, &state, error);
}

ct_status ct_sparse_random(ct_sparse *out, const ct_random_spec *spec, ct_error *error) {
    CT_SCOPED(ct_sparse) grid = {0};
    CT_TRY(draw_grid(&grid, spec, error));
    if (spec->format == CT_BSR) return ct_sparse_from_blocks(out, &grid, spec->block, error);
    return ct_sparse_convert(out, &grid, spec->format, NULL, error);
}
