/* Indexing by numpy's rules. The choices are taken one axis after another, and what is left is
 * reshaped to the shape that numpy would give. */
#pragma once

#include "ops/indexing/take.h"

/* What a key picks from one axis. */
typedef struct {
    enum { CT_BY_SLICE, CT_BY_INTEGER, CT_BY_ARRAY } kind;
    ct_selection chosen;
} ct_choice;

typedef struct {
    const ct_sparse *a;
    const ct_choice *axes; /* one for each axis of `a` */
    /* The arrays and integers list points together, so each has as many ids as there are points.
     * Otherwise each array picks from its own axis, as those of numpy.ix_ do. */
    bool paired;
    bool arrays_first; /* the axes that arrays give come before those of slices */
    int ndim;          /* of the result: at least 1 */
    const int64_t *shape;
} ct_subscript;

ct_status ct_sparse_subscript(ct_sparse *out, const ct_subscript *key, ct_error *error);

/* Roughly what that costs, in the units of base/threads.h. */
int64_t ct_subscript_work(const ct_subscript *key);
