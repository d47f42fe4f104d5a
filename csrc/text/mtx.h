/* The Matrix Market reader. Start from a zeroed ct_mtx, feed it the file, finish, and take.
 * Messages start with "line N: ". After a failure, only release it. */
#pragma once

#include "formats/sparse.h"
#include "text/blocks.h"
#include "text/mtx_header.h"

typedef struct {
    ct_mtx_header header;
    ct_lines lines;
    int64_t entries; /* read so far */
} ct_mtx;

/* Reads the next block of whole lines. */
ct_status ct_mtx_feed(ct_mtx *reader, const char *text, int64_t length, ct_error *error);

/* Checks that the file held all that it declared, and no more. */
ct_status ct_mtx_finish(const ct_mtx *reader, ct_error *error);

/* The entries of a coordinate file since the last take, with their mirror images, as CT_COO. May
 * be called between blocks once the header is read. */
ct_status ct_mtx_take_sparse(ct_mtx *reader, ct_sparse *out, ct_error *error);

/* Every element of a finished array file, column by column. */
ct_status ct_mtx_take_dense(ct_mtx *reader, ct_array *out, ct_error *error);

static inline void ct_mtx_release(ct_mtx *reader) {
    ct_lines_release(&reader->lines);
}
