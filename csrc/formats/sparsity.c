#include "formats/sparsity.h"

#include "formats/validate.h"

void ct_sparsity_release(ct_sparsity *s) {
    ct_array_release(&s->segments);
    ct_array_release(&s->indices);
}

ct_status ct_sparsity_check(const ct_sparsity *s, ct_error *error) {
    if (s->segments.length == 0 || ct_index_once(s->segments, 0) != 0)
        return ct_fail(error, CT_INVALID, "w1_segments must start with 0");
    long long end = 0;
    for (long long i = 1; i < s->segments.length; i++) {
        long long start = end;
        end = ct_index_once(s->segments, i);
        if (end < start)
            return ct_fail(error, CT_INVALID,
                           "w1_segments must never fall, but row %lld runs from %lld to %lld",
                           i - 1, start, end);
    }
    if (end == s->indices.length) return CT_OK;
    return ct_fail(error, CT_INVALID, "w1_segments ends at %lld, but w1_indices has %lld items",
                   end, (long long)s->indices.length);
}

static bool same_items(const ct_array *a, const ct_array *b) {
    return a->length == b->length && !memcmp(a->data, b->data, (size_t)ct_array_bytes(a));
}

bool ct_sparsity_equal(const ct_sparsity *a, const ct_sparsity *b) {
    return same_items(&a->segments, &b->segments) && same_items(&a->indices, &b->indices) &&
           a->blocked == b->blocked && a->block[0] == b->block[0] && a->block[1] == b->block[1];
}

/* Checks what ct_sparse_validate would, where Sparsity has its own names for the arrays. */
static ct_status check_counts(const ct_sparse *a, ct_error *error) {
    long long lines = a->outer.length - 1,
              stored = ct_mul_sat(a->inner.length, ct_shape_size(2, a->block));
    ct_shape_text block = ct_format_shape(2, a->block);
    if (ct_mul_sat(lines, a->block[0]) != a->shape[0])
        return ct_fail(
            error, CT_INVALID,
            "dense_shape has %lld rows, but w1_segments describes %lld rows of %s blocks",
            (long long)a->shape[0], lines, block.text);
    if (a->values.length == stored) return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "values has %lld items, but %lld indices of %s blocks need %lld",
                   (long long)a->values.length, (long long)a->inner.length, block.text, stored);
}

ct_status ct_sparsity_fill(ct_sparse *out, const ct_sparsity *s, const int64_t *shape,
                           const ct_array *values, ct_error *error) {
    *out = (ct_sparse){
        .format = s->blocked ? CT_BSR : CT_CSR,
        .ndim = 2,
        .shape = {shape[0], shape[1]},
        .block = {s->block[0], s->block[1]},
        .values = ct_array_share(values),
        .outer = ct_array_share(&s->segments),
        .inner = ct_array_share(&s->indices),
    };
    CT_TRY(check_counts(out, error));
    return ct_sparse_validate(out, error);
}

static ct_status as_uint16(ct_array *out, ct_array from, const char *what, ct_error *error) {
    if (from.dtype == CT_U16) {
        *out = ct_array_share(&from);
        return CT_OK;
    }
    CT_TRY(ct_array_new(out, CT_U16, from.length, error));
    for (int64_t i = 0; i < from.length; i++) {
        long long index = ct_index_once(from, i);
        if (!ct_in_range(index, UINT16_MAX + 1))
            return ct_fail(error, CT_OVERFLOW, "%s would hold %lld, but uint16 stops at %d", what,
                           index, UINT16_MAX);
        ct_set_index(*out, i, index);
    }
    return CT_OK;
}

ct_status ct_sparsity_of(ct_sparsity *out, const ct_sparse *a, ct_error *error) {
    if (a->format != CT_CSR && a->format != CT_BSR)
        return ct_fail(error, CT_INVALID,
                       "to_sparsity() needs values in row order, as 'csr' and 'block_sparse' keep "
                       "them, not '%s': call asformat('csr') first",
                       ct_format_names[a->format]);
    *out = (ct_sparsity){.blocked = a->format == CT_BSR, .block = {a->block[0], a->block[1]}};
    CT_TRY(as_uint16(&out->segments, a->outer, "w1_segments", error));
    CT_TRY(as_uint16(&out->indices, a->inner, "w1_indices", error));
    return ct_sparsity_check(out, error);
}
