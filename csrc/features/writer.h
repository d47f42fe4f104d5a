/* Building a CSR matrix row by row, on threads, when a row's length is known only once it is made.
 */
#pragma once

#include "features/steps.h"
#include "formats/sparse.h"

/* The matrix that is wanted. */
typedef struct {
    int64_t width;  /* at most INT32_MAX */
    ct_dtype dtype; /* CT_F32 or CT_F64 */
    ct_steps steps; /* applied to each row */
} ct_row_format;

typedef struct ct_row_writer ct_row_writer;

/* Writes rows `first` to `stop` - 1, in order. May be called on several threads at once. */
typedef ct_status (*ct_row_source)(const void *context, ct_row_writer *writer, int64_t first,
                                   int64_t stop, ct_error *error);

/* A canonical CT_CSR matrix of the rows that `source` writes, at a cost of about `work`. */
ct_status ct_write_rows(ct_sparse *out, const ct_row_format *format, int64_t rows, int64_t work,
                        ct_row_source source, const void *context, ct_error *error);

/* Makes `array` hold the `length` items of the first `done` rows of `total`. It grows to what those
 * suggest that all will need, which spares most of the copying and fresh pages of growing blind.
 * The more has been seen, the further that guess is trusted. */
static inline ct_status ct_reserve_for_rows(ct_array *array, int64_t length, int64_t done,
                                            int64_t total, ct_error *error) {
    if (length <= array->length) return CT_OK;
    int64_t expected = ct_mul_sat(length + length / 8, total) / done;
    return ct_array_reserve(array, ct_min(expected, 8 * length + (1 << 19)), error);
}

/* Whether the rows' values are held as float32. */
bool ct_rows_are_single(const ct_row_writer *writer);

/* Gives an empty row with room for `capacity` entries and one to spare. */
ct_status ct_begin_row(ct_row_writer *writer, int64_t capacity, ct_row *row, ct_error *error);
ct_status ct_end_row(ct_row_writer *writer, ct_row *row, ct_error *error);
