/* The svmlight reader. Start it, feed it blocks, decide from `lines.seen` what the ids mean, and
 * take. Messages start with "line N: ". After a failure, only release it. */
#pragma once

#include "formats/sparse.h"
#include "text/blocks.h"

/* The events of `lines.seen`, whose `largest` is the largest id. */
enum {
    CT_ID_ZERO,
    CT_IDS_OUT_OF_ORDER,
    CT_WITH_QID,
    CT_WITHOUT_QID,
    CT_NOT_ONE_LABEL,
    CT_SEVERAL_LABELS,
    CT_LEADING_PAIR, /* a line starts with a:b, which is label:weight or id:value */
    CT_NO_LEADING_PAIR,
    CT_SAYS_ZERO_BASED, /* scikit-learn's comment and ours, which joined files have further down */
    CT_SAYS_ONE_BASED,
};

typedef struct {
    ct_lines lines;
    int64_t rows;
    bool weighted;     /* a row starts with label:weight, or with a label of weight 1 */
    bool exact_labels; /* refuse an integer label that float64 would round */
    bool survey;       /* look at the ids only, and keep nothing to take */
} ct_svmlight;

typedef struct {
    ct_sparse features;    /* CT_CSR */
    ct_array labels;       /* CT_F64, row after row */
    ct_array weights;      /* CT_F64; unset unless `weighted` */
    ct_array label_counts; /* CT_I32 */
    ct_array qids;         /* CT_I64; unset for rows that have none */
} ct_svmlight_rows;

/* `dtype`, that of the features, is not complex. */
ct_svmlight ct_svmlight_start(ct_dtype dtype, bool weighted);

/* Reads the next block of whole lines. */
ct_status ct_svmlight_feed(ct_svmlight *reader, const char *text, int64_t length, ct_error *error);

/* Ends the reading. Id `base`, 0 or 1, becomes column 0 of `width`; fails if an id lies outside. */
ct_status ct_svmlight_take(ct_svmlight *reader, int64_t base, int64_t width, ct_svmlight_rows *out,
                           ct_error *error);

static inline void ct_svmlight_release(ct_svmlight *reader) {
    ct_lines_release(&reader->lines);
}

void ct_svmlight_rows_release(ct_svmlight_rows *rows);
