#include "ops/reductions/groups.h"

#include "base/interrupt.h"
#include "base/pool.h"
#include "formats/validate.h"
#include "ops/id_map.h"
#include "ops/line_tasks.h"
#include "ops/reshape.h"

int64_t ct_axes_size(const ct_sparse *a, uint64_t axes) {
    int64_t size = 1;
    for (int axis = 0; axis < a->ndim; axis++)
        if (axes >> axis & 1) size = ct_mul_sat(size, a->shape[axis]);
    return size;
}

ct_status ct_groups_new(ct_groups *out, const ct_sparse *a, uint64_t axes, ct_error *error) {
    uint64_t kept = ct_all_axes(a) & ~axes;
    *out = (ct_groups){a, ct_axes_size(a, kept), ct_axes_size(a, axes), .nnz = a->values.length};
    if (out->count == 1) return CT_OK;
    if (a->format != CT_COO && kept == 1U << ct_line_axis(a)) {
        out->layout = CT_IN_RUNS;
        out->outer = ct_array_share(&a->outer);
        return CT_OK;
    }
    out->layout = CT_SCATTERED;
    if (a->format != CT_COO)
        out->ids = ct_array_share(&a->inner);
    else
        CT_TRY(ct_coo_ravel(&out->ids, a, kept, error));
    if (!ct_is_vast(out->count, out->nnz)) return CT_OK;
    CT_SCOPED(ct_array) ids = ct_array_move(&out->ids);
    CT_TRY(ct_label_indices(&out->ids, &out->places, &ids, out->count, error));
    out->count = out->places.length;
    return CT_OK;
}

void ct_groups_release(ct_groups *groups) {
    ct_array_release(&groups->outer);
    ct_array_release(&groups->ids);
    ct_array_release(&groups->places);
}

ct_status ct_groups_in_blocks(ct_groups *out, const ct_groups *one, ct_error *error) {
    int64_t count = ct_ceil_div(one->nnz, CT_BLOCK_LENGTH);
    *out = (ct_groups){one->source, count, CT_BLOCK_LENGTH, one->nnz, .layout = CT_IN_RUNS};
    CT_TRY(ct_array_new(&out->outer, CT_I64, count + 1, error));
    for (int64_t block = 0; block <= count; block++)
        ct_set_index(out->outer, block, ct_min(block * CT_BLOCK_LENGTH, one->nnz));
    return CT_OK;
}

static CT_WIDE_LOOP void measure_runs(int64_t *restrict sizes, ct_array outer) {
    const int32_t *narrow = outer.data;
    for (int64_t g = 0; outer.dtype == CT_I32 && g < outer.length - 1; g++)
        sizes[g] = narrow[g + 1] - narrow[g];
    for (int64_t g = 0; outer.dtype != CT_I32 && g < outer.length - 1; g++)
        sizes[g] = ct_index(outer, g + 1) - ct_index(outer, g);
}

ct_status ct_group_sizes(ct_array *out, const ct_groups *groups, ct_error *error) {
    int64_t count = groups->count, nnz = groups->nnz;
    bool scattered = groups->layout == CT_SCATTERED;
    CT_TRY((scattered ? ct_array_zeros : ct_array_new)(out, CT_I64, count, error));
    int64_t *sizes = out->data;
    ct_array ids = groups->ids;
    if (groups->layout == CT_ONE_GROUP) sizes[0] = nnz;
    if (groups->layout == CT_IN_RUNS) measure_runs(sizes, groups->outer);
    for (int64_t p = 0; scattered && p < nnz; p++) {
        int64_t g = ct_index_once(ids, p);
        if (!ct_in_range(g, count)) return ct_indices_changed(groups->source, error);
        sizes[g]++;
        CT_TRY(ct_poll_every(p, error));
    }
    return CT_OK;
}

ct_status ct_values_as(ct_array *out, const ct_array *values, ct_dtype dtype, ct_error *error) {
    if (!ct_same_bits(values->dtype, dtype)) return ct_array_copy(out, values, dtype, error);
    *out = ct_array_share(values);
    out->dtype = dtype;
    return CT_OK;
}
