/* What scikit-learn's transformers do to a row, applied while it is in cache. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

typedef struct {
    int32_t *columns; /* ascending */
    double *values;
    int64_t count;
} ct_row;

typedef enum {
    CT_STEP_REFUSE_NAN,      /* and infinities */
    CT_STEP_REFUSE_INFINITY, /* but not NaN */
    CT_STEP_ONES,            /* every stored value becomes 1, a stored zero too */
    CT_STEP_SUBLINEAR,       /* 1 + log(x) */
    CT_STEP_SCALE_COLUMNS,   /* by `factors` */
    CT_STEP_SCALE,           /* by `number` */
    CT_STEP_CLIP,            /* to -1 to 1 */
    CT_STEP_BINARIZE,        /* keeps a 1 for each value above `number` */
    CT_STEP_DROP_ZEROS,
    CT_STEP_MARK_MISSING, /* a stored `number` becomes NaN */
    CT_STEP_NORMALIZE_L1,
    CT_STEP_NORMALIZE_L2,
    CT_STEP_NORMALIZE_MAX,
    CT_STEP_KINDS,
} ct_step_kind;

extern const char *const ct_step_names[CT_STEP_KINDS];

/* A numpy loop from arrays[0] to arrays[1]. */
typedef void (*ct_loop)(char **arrays, const intptr_t *count, const intptr_t *strides, void *data);

typedef struct {
    ct_step_kind kind;
    double number;
    const double *factors; /* one for each column */
    /* numpy's logarithm, of floats if the steps are `single`. C's differs in the last bit. */
    ct_loop log;
    void *log_data;
} ct_step;

typedef struct {
    const ct_step *items;
    int64_t count;
    /* scikit-learn holds these values as float32, so each step rounds to that. */
    bool single;
} ct_steps;

/* `position` is the row's number, for messages. */
ct_status ct_apply_steps(const ct_steps *steps, ct_row *row, int64_t position, ct_error *error);
