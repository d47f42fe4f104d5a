/* Multiplies seeded operands of every kind, plain and packed, and checks each result.
 *
 * Usage: products FIRST COUNT [ISA]. A case depends on its number alone, so one that fails can be
 * run by itself. Without an ISA, all that the CPU has are tested. */
#include <math.h>

#include "base/pool.h"
#include "check.h"
#include "kernels/isa.h"
#include "ops/product/plan.h"
#include "reference.h"

typedef struct {
    sparse_sample sparse;
    dense_sample x, y, addend;
    ct_array y_before; /* all of y's memory, gaps included */
    ct_plan plan;
    number alpha, beta; /* room for any accumulator type */
    ct_product product;
    reference expected;
    char text[800];
} test_case;

static void test_case_release(test_case *c) {
    sparse_sample_release(&c->sparse);
    dense_sample_release(&c->x);
    dense_sample_release(&c->y);
    dense_sample_release(&c->addend);
    ct_array_release(&c->y_before);
    ct_plan_release(&c->plan);
    reference_release(&c->expected);
}

/* Bands in the layouts that only some patterns reach. */
static struct { int64_t windows, twins; } seen;

/* ---- Making a case ---- */

static ct_dtype any_dtype(void) {
    return one_in(4) ? (ct_dtype)random_below(CT_DTYPE_COUNT)
                     : (ct_dtype)PICK(int, CT_F32, CT_F32, CT_F32, CT_F64, CT_F64, CT_C64, CT_C128,
                                      CT_I32, CT_I64);
}

/* Rows of NaN in x must reach only the rows of y that store their column. */
static void poison_rows(const ct_matrix *x) {
    for (int turn = 0; turn < 3 && x->rows; turn++) {
        int64_t row = PICK(int64_t, 0, x->rows - 1, random_below(x->rows));
        for (int64_t col = 0; col < x->cols; col++)
            store_number(x->dtype, ct_matrix_item(x, row, col), NAN);
    }
}

static void add_scaling(test_case *c) {
    ct_product *product = &c->product;
    const ct_matrix *y = &product->y;
    ct_dtype dtype = ct_accumulator_dtype(y->dtype);
    store_number(dtype, &c->alpha, random_number(SMALL, dtype));
    store_number(dtype, &c->beta, random_number(SMALL, dtype));
    if (one_in(2)) product->alpha = &c->alpha;
    if (one_in(2)) product->beta = &c->beta;
    if (dtype == CT_F32 && one_in(2)) product->activation = random_below(CT_ACTIVATION_TANH + 1);
    if (one_in(3)) {
        dense_sample_fill(&c->y);
        product->addend = *y;
    } else if (one_in(2)) { /* a bias */
        dense_sample_new(&c->addend, y->dtype, y->rows, 1);
        dense_sample_fill(&c->addend);
        product->addend = c->addend.m;
        product->addend.cols = y->cols;
        product->addend.col_stride = 0;
    }
}

static void make_case(test_case *c, int64_t case_number) {
    seed_random((uint64_t)case_number);
    snprintf(context, sizeof context, "case %" PRId64, case_number);
    int64_t width = one_in(2) ? 1 : random_below(PICK(int, 5, 9, 10, 20, 70, 70, 150, 300));
    int64_t budget = one_in(20) ? 60000 : PICK(int, 100, 600, 3000);
    ct_dtype dtype = any_dtype(), x_dtype = one_in(3) ? any_dtype() : dtype;
    sparse_sample_new(&c->sparse, dtype, ct_max(budget / (1 + width / 16), 90));
    const int64_t *shape = c->sparse.a.shape;
    width = ct_min(width, 1 + 200000 / (1 + shape[0] + shape[1]));

    dense_sample_new(&c->x, x_dtype, shape[1], width);
    dense_sample_fill(&c->x);
    if (x_dtype >= CT_F16 && one_in(4)) poison_rows(&c->x.m);
    dense_sample_new(&c->y, ct_product_dtype(dtype, x_dtype), shape[0], width);
    c->product = (ct_product){.x = c->x.m, .y = c->y.m};
    bool scaled = one_in(4);
    if (scaled) add_scaling(c);
    snprintf(c->text, sizeof c->text, "case %" PRId64 ": %s; x %s %s, width %" PRId64 "; y %s%s",
             case_number, c->sparse.text, c->x.layout, ct_dtypes[x_dtype].name, width, c->y.layout,
             scaled ? ", scaled" : "");
    CHECK_OK(ct_array_copy(&c->y_before, &c->y.memory, c->y.memory.dtype, &error));
    reference_new(&c->expected, &c->sparse, &c->product);
}

/* The layout depends on the instruction set in use. */
static void pack(test_case *c) {
    snprintf(context, sizeof context, "%s; while packing for %s", c->text, ct_current_isa()->name);
    ct_plan_release(&c->plan);
    c->plan = (ct_plan){0};
    ct_set_num_threads(3);
    CHECK_OK(ct_plan_new(&c->plan, &c->sparse.a, &error));
    for (int64_t i = 0; i < c->plan.packed.band_count; i++) {
        const ct_band *band = ct_packed_band(&c->plan.packed, i);
        seen.windows += band->windowed > 0;
        seen.twins += band->slices.has_twins;
    }
}

/* ---- Checks ---- */

static ct_status multiply(test_case *c, bool packed, int threads, ct_error *error) {
    snprintf(context, sizeof context, "%s; %s, %d threads, %.160s", c->text, ct_current_isa()->name,
             threads, packed ? ct_describe_plan(&c->plan).text : "not packed");
    memcpy(c->y.memory.data, c->y_before.data, (size_t)ct_array_bytes(&c->y_before));
    ct_set_num_threads(threads);
    ct_threads_for(INT32_MAX); /* short jobs get threads only in the wake of others */
    if (!packed) return ct_multiply(&c->sparse.a, &c->product, error);
    if (ct_plan_suits(&c->plan, &c->product)) return ct_plan_multiply(&c->plan, &c->product, error);
    CT_SCOPED(ct_sparse) unpacked = {0};
    CT_TRY(ct_plan_to_sparse(&unpacked, &c->plan, error));
    return ct_multiply(&unpacked, &c->product, error);
}

static bool y_has_bytes(const test_case *c, const ct_array *bytes) {
    return memcmp(c->y.memory.data, bytes->data, (size_t)ct_array_bytes(bytes)) == 0;
}

static void check_gaps_in_y(test_case *c) {
    const ct_matrix *y = &c->y.m;
    if (c->y.memory.length == y->rows * y->cols) return;
    for (int64_t i = 0; i < y->rows * y->cols; i++) {
        char *item = ct_matrix_item(y, i / y->cols, i % y->cols);
        const char *before = (char *)c->y_before.data + (item - (char *)c->y.memory.data);
        ct_move_item(item, 0, before, 0, ct_item_size(y->dtype));
    }
    CHECK(y_has_bytes(c, &c->y_before), "a gap between the items of y was written to");
}

static void check_product(test_case *c, bool packed) {
    CHECK_OK(multiply(c, packed, 1, &error));
    reference_check(&c->expected, &c->product);
    CT_SCOPED(ct_array) serial = {0};
    CHECK_OK(ct_array_copy(&serial, &c->y.memory, c->y.memory.dtype, &error));
    check_gaps_in_y(c);
    if (c->sparse.a.values.length * c->y.m.cols < 3000) return; /* too small for threads */
    CHECK_OK(multiply(c, packed, 2 + (int)random_below(4), &error));
    CHECK(y_has_bytes(c, &serial), "the bits depend on the number of threads");
}

/* An index that goes bad gives an error or some number, and no stray access. */
static void check_changed_index(test_case *c) {
    const ct_sparse *a = &c->sparse.a;
    const ct_array *arrays = a->format == CT_COO ? a->coords : (ct_array[]){a->outer, a->inner};
    ct_array indices = arrays[random_below(2)];
    if (!indices.length) return;
    int64_t at = PICK(int64_t, 0, indices.length - 1, random_below(indices.length));
    int64_t before = ct_index(indices, at);
    ct_set_index(indices, at,
                 PICK(int64_t, -1, 0, before + 1, before - 1, a->shape[0], ct_line_length(a),
                      a->inner.length + 1, UINT16_MAX, INT32_MAX, INT32_MIN, 1LL << 32, INT64_MAX,
                      INT64_MIN));
    ct_error error;
    ct_status status = multiply(c, false, 2, &error);
    CHECK(status == CT_OK || status == CT_INVALID, "%s", error.message);
    ct_set_index(indices, at, before);
}

/* Transposing twice unpacks and packs twice. */
static void check_unpacking(test_case *c) {
    CT_SCOPED(ct_plan) transposed = {0};
    CHECK_OK(ct_plan_transpose(&transposed, &c->plan, &error));
    ct_plan_release(&c->plan);
    c->plan = (ct_plan){0};
    CHECK_OK(ct_plan_transpose(&c->plan, &transposed, &error));
    check_product(c, true);
}

static ct_status pack_and_multiply(test_case *c, ct_error *error) {
    CT_SCOPED(ct_plan) plan = {0};
    CT_TRY(ct_plan_new(&plan, &c->sparse.a, error));
    CT_TRY(multiply(c, true, 2, error));
    return multiply(c, false, 2, error);
}

static void check_failing_allocations(test_case *c) {
    long live = ct_live_allocations();
    for (long spared = 0;; spared++) {
        ct_error error;
        ct_fail_allocation_after(spared);
        ct_status status = pack_and_multiply(c, &error);
        bool failed = ct_fail_allocation_after(-1) < 0;
        CHECK(status == (failed ? CT_NO_MEMORY : CT_OK), "allocation %ld: %d", spared, status);
        CHECK(ct_live_allocations() == live, "a leak after allocation %ld failed", spared);
        if (!failed) break;
    }
}

static void run_case(int64_t case_number, const char *only_isa) {
    CT_SCOPED(test_case) c = {0};
    make_case(&c, case_number);
    for (int i = 0; only_isa ? i == 0 : ct_available_isa(i) != NULL; i++) {
        CHECK_OK(ct_choose_isa(only_isa ? only_isa : ct_available_isa(i)->name, &error));
        pack(&c);
        check_product(&c, false);
        check_product(&c, true);
        check_changed_index(&c);
    }
    if (case_number % 4 == 0) check_unpacking(&c);
    if (case_number % 8 == 1 && c.sparse.a.values.length < 5000) check_failing_allocations(&c);
    if (case_number % 8 == 2) { /* a plan outlives a change of instruction set */
        CHECK_OK(ct_choose_isa("portable", &error));
        check_product(&c, true);
    }
}

int main(int argc, char **argv) {
    CHECK(argc >= 3, "usage: products FIRST COUNT [ISA]");
    print_context_on_crash();
    int64_t first = atoll(argv[1]), count = atoll(argv[2]);
    for (int64_t case_number = first; case_number < first + count; case_number++) {
        run_case(case_number, argv[3]);
        CHECK(ct_live_allocations() == 0, "%ld arrays leaked", ct_live_allocations());
    }
    CHECK_OK(ct_choose_isa(argv[3] ? argv[3] : ct_available_isa(0)->name, &error));
    bool lacks_windows = ct_kernels_for(CT_F32).windows && !seen.windows;
    bool lacks_twins = ct_kernels_for(CT_F32).slices && !seen.twins;
    CHECK(count < 200 || !(lacks_twins || lacks_windows), "no case reached twins, or windows");
    printf("%" PRId64 " cases hold\n", count);
}
