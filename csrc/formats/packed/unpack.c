#include "formats/packed/packed.h"

#include "base/interrupt.h"

int64_t ct_packed_bytes(const ct_packed *a) {
    return a->bands.length + a->storage.length;
}

void ct_packed_release(ct_packed *a) {
    ct_array_release(&a->bands);
    ct_array_release(&a->storage);
    a->band_count = 0;
}

CT_INLINE void copy_lane(const ct_sparse *out, int64_t to, const uint32_t *columns,
                         const char *values, int64_t length, ct_dtype index, int64_t size) {
    ct_array inner = {out->inner.data, .dtype = index};
    void *to_values = out->values.data;
    for (int64_t i = 0; i < length * CT_SLICE_LANES; i += CT_SLICE_LANES, to++) {
        ct_set_index(inner, to, columns[i]);
        ct_move_item(to_values, to, values, i, size);
    }
}

/* Appends each piece to its row, whose cursor is outer[top + row + 1]. */
static void place_pieces(ct_sparse *out, int64_t top, const ct_packed *a, const ct_band *band) {
    uint32_t columns[CT_SLICE_ROOM] = {0};
    double values[CT_SLICE_ROOM]; /* room for any real dtype */
    int64_t size = ct_item_size(out->values.dtype);
    ct_dtype index = out->inner.dtype;
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(a, &at)) {
        ct_decode_slice(a, &at, columns, out->values.dtype, values);
        for (int lane = 0; lane < CT_SLICE_LANES; lane++) {
            int64_t length = at.slice->lengths[lane];
            if (!length) continue;
            int64_t slot = top + ct_lane_row(&at, lane) + 1, to = ct_index(out->outer, slot);
            const char *first = (const char *)values + lane * size;
            ct_set_index(out->outer, slot, to + length);
            if (index == CT_I32 && size == 4)
                copy_lane(out, to, columns + lane, first, length, CT_I32, 4);
            else if (index == CT_I32 && size == 8)
                copy_lane(out, to, columns + lane, first, length, CT_I32, 8);
            else
                copy_lane(out, to, columns + lane, first, length, index, size);
        }
    }
}

/* Fills the rows of `out` from `top` on with a band. The rows before are complete. */
static void unpack_band(ct_sparse *out, int64_t top, const ct_packed *a, const ct_band *band) {
    const ct_array outer = out->outer;
    memset(ct_array_item(&outer, top + 1), 0, (size_t)(band->rows * ct_item_size(outer.dtype)));
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(a, &at)) {
        for (int lane = 0; lane < CT_SLICE_LANES; lane++) {
            int64_t slot = top + ct_lane_row(&at, lane) + 1, length = at.slice->lengths[lane];
            if (length) ct_set_index(outer, slot, ct_index(outer, slot) + length);
        }
    }
    for (int64_t slot = top + 1, total = ct_index(outer, top); slot <= top + band->rows; slot++) {
        int64_t length = ct_index(outer, slot);
        ct_set_index(outer, slot, total);
        total += length;
    }
    place_pieces(out, top, a, band);
}

ct_status ct_packed_unpack(ct_sparse *out, const ct_packed *a, int64_t first_band, int64_t end_band,
                           ct_dtype dtype, ct_error *error) {
    int64_t rows = 0, entries = 0;
    for (int64_t i = first_band; i < end_band; i++) {
        rows += ct_packed_band(a, i)->rows;
        entries += ct_packed_band(a, i)->entries;
    }
    CT_TRY(ct_compressed_new(out, CT_CSR, dtype, rows, a->shape[1], entries, error));
    ct_set_index(out->outer, 0, 0);
    for (int64_t i = first_band, top = 0; i < end_band; top += ct_packed_band(a, i++)->rows) {
        if (i > first_band) CT_TRY(ct_poll_interrupt(error));
        unpack_band(out, top, a, ct_packed_band(a, i));
    }
    out->canonical = false;
    return CT_OK;
}
