/* The entries of a sparse tensor, seen as the groups that a reduction makes one number of. */
#pragma once

#include "formats/sparse.h"

typedef struct {
    const ct_sparse *source;
    int64_t count;  /* of groups */
    int64_t length; /* of each group, absent elements included; INT64_MAX if that overflows */
    int64_t nnz;
    /* One group holds all entries; or group g is the run outer[g] to outer[g + 1] - 1; or entry p
     * is in group ids[p], which may be borrowed. */
    enum { CT_ONE_GROUP, CT_IN_RUNS, CT_SCATTERED } layout;
    ct_array outer, ids;
    /* Where few groups have entries, only those are counted, and group g is the places[g]th. */
    ct_array places;
} ct_groups;

static inline uint64_t ct_all_axes(const ct_sparse *a) {
    return ((uint64_t)1 << a->ndim) - 1;
}

/* The product of the sides whose bits are set in `axes`, or INT64_MAX where that overflows. */
int64_t ct_axes_size(const ct_sparse *a, uint64_t axes);

/* Groups for reducing the axes whose bits are set in `axes`. `a` is guarded (see ops/line_tasks.h),
 * and must outlive them. */
ct_status ct_groups_new(ct_groups *out, const ct_sparse *a, uint64_t axes, ct_error *error);
void ct_groups_release(ct_groups *groups);

/* A single group as runs of a fixed length, for threads to share. */
ct_status ct_groups_in_blocks(ct_groups *out, const ct_groups *one, ct_error *error);
#define CT_BLOCK_LENGTH 16384

/* How many entries each group has, as CT_I64. */
ct_status ct_group_sizes(ct_array *out, const ct_groups *groups, ct_error *error);

typedef enum {
    CT_VALUE,     /* the sum */
    CT_MAGNITUDE, /* the sum of absolute values */
    CT_SQUARE,    /* the sum of squared distances from the group's centre, or from zero */
    CT_PEAK,      /* the largest absolute value */
} ct_term;

/* A total for each group, over its entries. `values` are CT_F32 or CT_F64 and give CT_F64; for
 * CT_VALUE they may be CT_I32 or CT_I64, and give CT_I64. `centres` may be NULL. */
ct_status ct_group_totals(ct_array *out, const ct_groups *groups, const ct_array *values,
                          ct_term term, const double *centres, ct_error *error);

/* `values` in `dtype`; shared if that changes no bit. */
ct_status ct_values_as(ct_array *out, const ct_array *values, ct_dtype dtype, ct_error *error);
