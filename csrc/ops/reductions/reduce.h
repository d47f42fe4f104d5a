/* Reductions, in which absent elements count as zeros. */
#pragma once

#include "formats/sparse.h"

typedef enum {
    CT_SUM,
    CT_MEAN,
    CT_VAR,
    CT_STD,
    CT_MAX,
    CT_MIN,
    CT_ARGMAX,
    CT_ARGMIN,
    CT_COUNT_NONZERO,
    CT_ANY,
    CT_ALL,
    CT_SUM_OF_SQUARES, /* of the absolute values, as CT_F64 */
    CT_REDUCTION_COUNT,
} ct_reduction_kind;

extern const char *const ct_reduction_names[CT_REDUCTION_COUNT];

typedef struct {
    ct_reduction_kind kind;
    uint64_t axes;  /* a bit for each axis to reduce; one or all for CT_ARGMAX and CT_ARGMIN */
    ct_dtype dtype; /* of the result; see ct_reduction_dtype */
    double ddof;    /* for CT_VAR and CT_STD */
} ct_reduction;

static inline bool ct_finds_position(ct_reduction_kind kind) {
    return kind == CT_ARGMAX || kind == CT_ARGMIN;
}

/* The dtype that numpy gives. Sums are taken in 64 bits whatever it is. */
ct_dtype ct_reduction_dtype(ct_reduction_kind kind, ct_dtype dtype);

/* A new array with a number for each place on the remaining axes, in row-major order. */
ct_status ct_sparse_reduce(ct_array *out, const ct_sparse *a, const ct_reduction *how,
                           ct_error *error);
