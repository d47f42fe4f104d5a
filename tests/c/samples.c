#include "samples.h"

#include <math.h>

#include "check.h"
#include "formats/validate.h"

number load_number(ct_dtype dtype, const void *item) {
    number value;
    ct_cast(CT_C128, &value, dtype, item, 0, 1);
    return value;
}

void store_number(ct_dtype dtype, void *item, number value) {
    ct_cast(dtype, item, CT_C128, &value, 0, 1);
}

static double random_part(value_kind kind, ct_dtype dtype) {
    static const double steps[] = {0, 1, 30, 0.25, 1 + 0x1p-14, 1.1};
    if (kind == CONSTANT) return 3;
    double size = (double)(1 + random_below(kind == HUNDREDS ? 8 : 4)) * steps[kind];
    if (dtype < CT_F16) size = fmin(ceil(size), dtype == CT_I8 ? 127 : 255);
    return ct_dtypes[dtype].kind != CT_KIND_UNSIGNED && one_in(2) ? -size : size;
}

number random_number(value_kind kind, ct_dtype dtype) {
    double real = random_part(kind, dtype);
    return dtype >= CT_C64 ? real + random_part(kind, dtype) * I : real;
}

/* ---- Patterns: how many lines, how long they may be, and how many entries each has ---- */

typedef enum {
    SHORT,
    EVEN,
    LONG,
    SKEWED,
    STENCIL,
    RUNS,
    TWINS,
    FEW,
    WIDE,
    PANELS,
    GIANT
} pattern_kind;

typedef struct {
    pattern_kind kind;
    int64_t lines, length, mean;
} pattern;

static pattern choose_pattern(int64_t budget) {
    pattern_kind kind =
        PICK(int, SHORT, SHORT, EVEN, EVEN, LONG, LONG, SKEWED, STENCIL, RUNS, TWINS, FEW);
    if (budget >= 2000 && one_in(8)) kind = WIDE;
    if (budget >= 20000 && one_in(4)) kind = one_in(4) ? GIANT : PANELS;
    int64_t mean = kind == LONG || kind == RUNS || kind == PANELS ? 20 << random_below(5)
                                                                  : 1 + random_below(24);
    if (kind == TWINS && one_in(3)) mean *= 7;
    if (kind == PANELS) mean = ct_max(mean, 200);
    int64_t most = ct_max(budget / mean, 3), lines = one_in(2) ? most : random_below(most + 1);
    switch (kind) {
    case STENCIL: return (pattern){kind, lines, lines + random_below(9), mean};
    case FEW: return (pattern){kind, random_below(4), random_below(200), mean};
    case WIDE: return (pattern){kind, lines, PICK(int, 65535, 65536, 65537, 140000), mean};
    case TWINS:
        return (pattern){kind, lines, one_in(4) && budget >= 2000 ? 140000 : 3 * mean, mean};
    case PANELS: return (pattern){kind, most, 25000 + random_below(15000), mean};
    case GIANT: return (pattern){kind, 1 + random_below(12), 140000 + random_below(140000), mean};
    default: return (pattern){kind, lines, 2 * mean + random_below(PICK(int, 9, 90, 900)), mean};
    }
}

static int64_t entries_in_line(const pattern *p, int64_t line) {
    switch (p->kind) {
    case EVEN:
    case STENCIL: return p->mean;
    case SKEWED: return one_in(30) ? random_below(p->length + 1) : random_below(3);
    case GIANT: return line == p->lines / 2 ? p->length - random_below(99) : random_below(40);
    default: return one_in(10) ? 0 : random_below(2 * p->mean + 1);
    }
}

/* Ascending and distinct: runs of neighbours, a band along the diagonal, or one from each of
 * `count` even stretches. */
static int64_t index_of(const pattern *p, int64_t line, int64_t count, int64_t i) {
    int64_t run = 4 + line % 6, slack = p->length - count - (count - 1) / run;
    if (p->kind == RUNS && slack >= 0) return (line % 3 ? line % (slack + 1) : slack) + i + i / run;
    if (p->kind == STENCIL && count * 2 < p->length)
        return ct_min(ct_max(line - count, 0), p->length - 2 * count) + 2 * i;
    int64_t first = ct_split_point(p->length, count, i);
    return first + random_below(ct_split_point(p->length, count, i + 1) - first);
}

/* ---- Sparse matrices ---- */

static ct_dtype any_index_dtype(int64_t largest) {
    return largest <= UINT16_MAX && one_in(4) ? CT_U16 : one_in(3) ? CT_I64 : CT_I32;
}

static void choose_block(int64_t *block) {
    static const int common[][2] = {{16, 1}, {8, 1}, {4, 1}, {1, 4}, {1, 8}, {1, 16},
                                    {2, 2},  {3, 3}, {4, 4}, {5, 5}, {6, 6}, {8, 8}};
    const int *shape = common[random_below(CT_COUNT_OF(common))];
    bool odd = one_in(3);
    block[0] = odd ? 1 + random_below(9) : shape[0];
    block[1] = odd ? 1 + random_below(35) : shape[1];
}

/* Under TWINS, up to five lines in a row repeat the one before them. */
static bool is_twin(const pattern *p, int64_t line) {
    return p->kind == TWINS && line % (2 + p->mean % 5) && line % 17;
}

static void fill_lines(ct_sparse *a, const pattern *p) {
    CT_SCOPED(ct_array) starts = guarded_array(CT_I64, p->lines + 1);
    int64_t *start = starts.data;
    start[0] = 0;
    for (int64_t line = 0; line < p->lines; line++)
        start[line + 1] =
            start[line] + (is_twin(p, line) ? start[line] - start[line - 1]
                                            : ct_min(entries_in_line(p, line), p->length));
    a->outer = guarded_array(any_index_dtype(start[p->lines]), starts.length);
    a->inner = guarded_array(any_index_dtype(ct_max(p->length, p->lines) - 1), start[p->lines]);
    ct_cast(a->outer.dtype, a->outer.data, CT_I64, start, sizeof *start, starts.length);
    for (int64_t line = 0; line < p->lines; line++)
        for (int64_t count = start[line + 1] - start[line], i = 0; i < count; i++)
            ct_set_index(a->inner, start[line] + i,
                         is_twin(p, line) ? ct_index(a->inner, start[line - 1] + i)
                                          : index_of(p, line, count, i));
}

/* Repeats each line's first entry at its end, so that it is unsorted too. */
static void add_duplicates(ct_sparse *a) {
    for (int64_t line = 0; line < a->outer.length - 1; line++) {
        int64_t first = ct_index(a->outer, line), last = ct_index(a->outer, line + 1) - 1;
        if (last <= first) continue;
        ct_set_index(a->inner, last, ct_index(a->inner, first));
        ct_move_item(a->values.data, last, a->values.data, first,
                     ct_block_size(a) * ct_item_size(a->values.dtype));
    }
}

/* Turns the lines of `a` into coordinates: two arrays, or one of pairs. */
static void make_coordinates(ct_sparse *a) {
    CT_SCOPED(ct_array) outer = ct_array_move(&a->outer);
    CT_SCOPED(ct_array) inner = ct_array_move(&a->inner);
    a->coord_step = inner.length && one_in(2) ? 2 : 1;
    if (a->coord_step == 2) {
        CT_SCOPED(ct_array) pairs = guarded_array(inner.dtype, 2 * inner.length);
        a->coords[0] = ct_array_slice(&pairs, 0, inner.length);
        a->coords[1] = ct_array_slice(&pairs, 1, inner.length + 1);
    } else {
        a->coords[0] = guarded_array(inner.dtype, inner.length);
        a->coords[1] = guarded_array(inner.dtype, inner.length);
    }
    for (int64_t line = 0; line < outer.length - 1; line++) {
        for (int64_t p = ct_index(outer, line); p < ct_index(outer, line + 1); p++) {
            ct_set_index(a->coords[0], p * a->coord_step, line);
            ct_set_index(a->coords[1], p * a->coord_step, ct_index(inner, p));
        }
    }
}

void sparse_sample_new(sparse_sample *out, ct_dtype dtype, int64_t budget) {
    ct_format format = PICK(int, CT_CSR, CT_CSR, CT_CSR, CT_CSR, CT_BSR, CT_BSR, CT_CSC, CT_COO);
    *out = (sparse_sample){.a = {.format = format, .ndim = 2, .block = {1, 1}}};
    ct_sparse *a = &out->a;
    if (format == CT_BSR) choose_block(a->block);
    pattern p = choose_pattern(format == CT_BSR ? ct_min(budget / ct_block_size(a), 1999) : budget);
    a->shape[format == CT_CSC] = p.lines * a->block[0];
    a->shape[format != CT_CSC] = p.length * a->block[1];
    fill_lines(a, &p);

    out->values = one_in(3) ? SMALL : random_below(VALUE_KINDS);
    a->values = guarded_array(dtype, a->inner.length * ct_block_size(a));
    for (int64_t i = 0; i < a->values.length; i++)
        store_number(dtype, ct_array_item(&a->values, i), random_number(out->values, dtype));
    if (out->values == SMALL && dtype != CT_BOOL && one_in(2)) add_duplicates(a);
    snprintf(out->text, sizeof out->text,
             "%s %s %s, blocks %s, %" PRId64 " values of kind %d, pattern %d, %s and %s indices",
             ct_format_names[format], ct_dtypes[dtype].name, ct_format_shape(2, a->shape).text,
             ct_format_shape(2, a->block).text, a->values.length, out->values, p.kind,
             ct_dtypes[a->outer.dtype].name, ct_dtypes[a->inner.dtype].name);
    if (format == CT_COO) make_coordinates(a);
    CHECK_OK(ct_sparse_validate(a, &error));
}

void sparse_sample_release(sparse_sample *sample) {
    ct_sparse_release(&sample->a);
}

/* ---- Dense matrices ---- */

void dense_sample_new(dense_sample *out, ct_dtype dtype, int64_t rows, int64_t cols) {
    static const char *const names[] = {"padded", "reversed", "column-major", "strided", "plain"};
    const int64_t steps[][2] = {{cols + 3, 1}, {-cols, 1}, {1, rows}, {2 * cols, 2}, {cols, 1}};
    int64_t layout = ct_min(random_below(12), 4), size = ct_item_size(dtype);
    const int64_t *step = steps[layout];
    int64_t down = rows && cols ? (rows - 1) * step[0] : 0;
    out->memory = guarded_array(dtype, rows && cols ? llabs(down) + (cols - 1) * step[1] + 1 : 0);
    void *origin = ct_array_item(&out->memory, ct_max(-down, 0));
    out->m = (ct_matrix){origin, dtype, rows, cols, step[0] * size, step[1] * size};
    out->layout = names[layout];
}

void dense_sample_fill(dense_sample *sample) {
    const ct_matrix *m = &sample->m;
    for (int64_t row = 0; row < m->rows; row++)
        for (int64_t col = 0; col < m->cols; col++)
            store_number(m->dtype, ct_matrix_item(m, row, col), random_number(SMALL, m->dtype));
}

void dense_sample_release(dense_sample *sample) {
    ct_array_release(&sample->memory);
}
