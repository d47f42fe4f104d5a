/* SpMV by rows: the choice among three loops. */
#include "kernels/spmv/even_rows.inc"
#include "kernels/spmv/long_rows.inc"
#include "kernels/spmv/short_rows.inc"

/* In shorter rows, even predicted branches cost more than the extra pass of short_rows.inc, which
 * gains less from vectors of fewer lanes. */
#define SHORTEST_EVEN_ROW (sizeof(VAL) == 8 ? 3 : 6)

static bool TYPED(rows)(const ct_entries *a, const ct_operands *dense, int64_t first_line,
                        int64_t end_line) {
    bool waits_for_memory = a->streams && sizeof(VAL) == 8; /* strips would pause the reading */
    bool is_even =
        a->lines_repeat && a->outer.dtype == a->inner.dtype &&
        (a->mean_line >= SHORTEST_EVEN_ROW || a->inner.length < STRIP_ENTRIES || waits_for_memory);
    ct_kernel kernel = a->mean_line >= CT_LONG_ROW ? TYPED(long_rows)
                       : is_even                   ? TYPED(even_rows)
                                                   : TYPED(short_rows);
    return kernel(a, dense, first_line, end_line);
}
