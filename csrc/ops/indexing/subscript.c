#include "ops/indexing/subscript.h"

#include "formats/convert.h"
#include "ops/line_tasks.h"
#include "ops/reshape.h"

/* Replaces `*a` with what `call` makes of `before`, its former value. */
#define STEP(a, call)                                                                              \
    do {                                                                                           \
        CT_SCOPED(ct_sparse) before = {0};                                                         \
        ct_sparse_move(&before, a);                                                                \
        CT_TRY(call);                                                                              \
    } while (0)

/* Takes the axes one by one, lines first, since that leaves the least to look at. Leaves out
 * those whose arrays are paired. */
static ct_status take_each(ct_sparse *out, const ct_subscript *key, ct_error *error) {
    const ct_sparse *a = key->a;
    bool started = false;
    for (int turn = 0; turn < a->ndim; turn++) {
        int axis = a->format == CT_CSC ? 1 - turn : turn;
        const ct_selection *chosen = &key->axes[axis].chosen;
        if (chosen->ids ? key->paired : chosen->step == 1 && chosen->count == a->shape[axis])
            continue;
        if (started)
            STEP(out, ct_sparse_take(out, &before, axis, chosen, error));
        else
            CT_TRY(ct_sparse_take(out, a, axis, chosen, error));
        started = true;
    }
    if (!started) ct_sparse_share(out, a);
    return CT_OK;
}

static ct_status move_arrays_to_front(ct_sparse *a, const ct_subscript *key, ct_error *error) {
    int order[CT_MAX_RANK] = {0}, count = 0;
    for (int slices = 0; slices < 2; slices++)
        for (int axis = 0; axis < a->ndim; axis++)
            if ((key->axes[axis].kind == CT_BY_SLICE) == slices) order[count++] = axis;
    STEP(a, ct_sparse_permute(a, &before, order, error));
    return CT_OK;
}

/* Merges the axes that have arrays, which are adjacent in `a`, and takes from that one. */
static ct_status take_paired(ct_sparse *a, const ct_subscript *key, ct_error *error) {
    CT_SCOPED(ct_array) merged = {0};
    int64_t shape[3] = {1, 1, 1};
    CT_TRY(ct_check_size(key->a->ndim, key->a->shape, "indexing with several arrays", error));
    for (int axis = 0; axis < key->a->ndim; axis++) {
        const ct_choice *own = &key->axes[axis];
        int64_t side = key->a->shape[axis];
        if (own->kind == CT_BY_SLICE) {
            shape[merged.buffer || key->arrays_first ? 2 : 0] *= own->chosen.count;
            continue;
        }
        if (!merged.buffer) CT_TRY(ct_array_zeros(&merged, CT_I64, own->chosen.count, error));
        int64_t *ids = merged.data;
        for (int64_t i = 0; i < merged.length; i++)
            ids[i] = ids[i] * side + own->chosen.ids[i];
        shape[1] *= side;
    }
    STEP(a, ct_sparse_reshape(a, &before, 3, shape, error));
    ct_selection chosen = {.count = merged.length, .ids = merged.data};
    STEP(a, ct_sparse_take(a, &before, 1, &chosen, error));
    return CT_OK;
}

static ct_status select_entries(ct_sparse *out, const ct_subscript *key, ct_error *error) {
    const ct_sparse *a = key->a;
    if (a->format == CT_CSR || a->format == CT_CSC) {
        const ct_choice *line = &key->axes[ct_line_axis(a)], *other = &key->axes[!ct_line_axis(a)];
        if (line->kind == CT_BY_INTEGER && key->ndim == 1 && other->chosen.step == 1 &&
            other->chosen.count == ct_line_length(a) && other->kind == CT_BY_SLICE)
            return ct_sparse_line(out, a, line->chosen.start, error);
    }
    CT_TRY(take_each(out, key, error));
    if (key->arrays_first) CT_TRY(move_arrays_to_front(out, key, error));
    if (key->paired) CT_TRY(take_paired(out, key, error));
    if (!ct_has_shape(out, key->ndim, key->shape))
        STEP(out, ct_sparse_reshape(out, &before, key->ndim, key->shape, error));
    return CT_OK;
}

ct_status ct_sparse_subscript(ct_sparse *out, const ct_subscript *key, ct_error *error) {
    const ct_sparse *a = key->a;
    CT_TRY(select_entries(out, key, error));
    /* An owner that adds up duplicates in place would move other lines into a shared part. */
    bool is_shared_part =
        out->values.buffer == a->values.buffer && out->values.length < a->values.length;
    if (is_shared_part && !a->canonical && !ct_sparse_is_private(a))
        STEP(out, ct_sparse_copy(out, &before, error));
    return CT_OK;
}

int64_t ct_subscript_work(const ct_subscript *key) {
    const ct_sparse *a = key->a;
    int64_t work = ct_sparse_work(a);
    if (a->format != CT_CSR && a->format != CT_CSC) {
        for (int axis = 0; axis < a->ndim; axis++)
            if (key->axes[axis].kind == CT_BY_ARRAY) return INT64_MAX;
        return work;
    }
    const ct_selection *lines = &key->axes[ct_line_axis(a)].chosen,
                       *rest = &key->axes[!ct_line_axis(a)].chosen;
    return ct_add_sat(ct_mul_sat(lines->count, work / a->outer.length + 1),
                      rest->ids ? rest->count : 0);
}
