#include "formats/sliced.h"

#include "base/interrupt.h"

int64_t ct_sliced_bytes(const ct_sliced *a) {
    return a->bands.length + a->storage.length;
}

void ct_sliced_release(ct_sliced *a) {
    ct_array_release(&a->bands);
    ct_array_release(&a->storage);
    a->band_count = 0;
}

/* Appends each piece to its row. outer[row + 1] is the row's cursor. */
static void unpack_band(ct_sparse *out, const ct_sliced *a, const ct_band *band) {
    uint32_t columns[CT_SLICE_ROOM];
    double values[CT_SLICE_ROOM]; /* room for any real dtype */
    int size = ct_item_size(a->dtype);
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(a, &at)) {
        ct_decode_slice(a, &at, columns, a->dtype, values);
        for (int lane = 0; lane < CT_SLICE_LANES; lane++) {
            int64_t length = at.slice->lengths[lane];
            if (!length) continue;
            int64_t row = band->first_row + ct_lane_row(&at, lane);
            int64_t to = ct_index(out->outer, row + 1);
            ct_set_index(out->outer, row + 1, to + length);
            for (int64_t i = lane; i < length * CT_SLICE_LANES; i += CT_SLICE_LANES, to++) {
                ct_set_index(out->inner, to, columns[i]);
                ct_move_item(out->values.data, to, values, i, size);
            }
        }
    }
}

static void count_band(ct_array outer, const ct_sliced *a, const ct_band *band) {
    for (ct_slice_cursor at = ct_first_slice(band); at.slice < at.end; ct_next_slice(a, &at)) {
        for (int lane = 0; lane < CT_SLICE_LANES; lane++) {
            int64_t slot = band->first_row + ct_lane_row(&at, lane) + 1;
            if (at.slice->lengths[lane])
                ct_set_index(outer, slot, ct_index(outer, slot) + at.slice->lengths[lane]);
        }
    }
}

ct_status ct_sliced_unpack(ct_sparse *out, const ct_sliced *a, ct_error *error) {
    CT_TRY(ct_compressed_new(out, CT_CSR, a->dtype, a->shape[0], a->shape[1], a->nnz, error));
    memset(out->outer.data, 0, (size_t)ct_array_bytes(&out->outer));
    for (int64_t i = 0, total = 0; i < a->band_count; i++) {
        const ct_band *band = ct_sliced_band(a, i);
        count_band(out->outer, a, band);
        for (int64_t row = band->first_row; row < band->first_row + band->rows; row++) {
            int64_t length = ct_index(out->outer, row + 1);
            ct_set_index(out->outer, row + 1, total);
            total += length;
        }
        unpack_band(out, a, band);
        CT_TRY(ct_poll_interrupt(error));
    }
    out->canonical = false;
    return CT_OK;
}
