/* Sums over groups. Every order of addition is fixed by the data, never by the thread count. */
#include <math.h>

#include "base/pool.h"
#include "formats/validate.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"

enum {
    LANES = 8,               /* independent sums, enough to hide the latency of an addition */
    MAX_PARTS = 8,           /* each takes a set of totals, so more would cost too much memory */
    SMALLEST_PART = 1 << 15, /* fewer entries do not repay a thread */
    ENTRIES_PER_TOTAL = 4,   /* with fewer, joining the parts costs more than they save */
};

typedef struct {
    const ct_groups *groups;
    ct_array outer;
    const void *values;
    void *totals;
    ct_term term;
    const double *centres;
    int64_t centre_step;
    int64_t parts; /* scattered entries are cut into parts, each with a set of totals of its own */
} totalling;

typedef struct {
    ct_lines_fn runs;
    ct_task_fn scatter;
    void (*join_parts)(const totalling *job);
} kernels;

#define FOR_TERM(term, body, ...)                                                                  \
    ((term) == CT_VALUE       ? body(CT_VALUE, __VA_ARGS__)                                        \
     : (term) == CT_SQUARE    ? body(CT_SQUARE, __VA_ARGS__)                                       \
     : (term) == CT_MAGNITUDE ? body(CT_MAGNITUDE, __VA_ARGS__)                                    \
                              : body(CT_PEAK, __VA_ARGS__))

#define VAL float
#define SUM double
#define TYPED(name) name##_f32
#include "ops/reductions/totals.inc"

#define VAL double
#define SUM double
#define TYPED(name) name##_f64
#include "ops/reductions/totals.inc"

#undef FOR_TERM
#define FOR_TERM(term, body, ...) body(CT_VALUE, __VA_ARGS__)

#define VAL int32_t
#define SUM uint64_t
#define TYPED(name) name##_i32
#include "ops/reductions/totals.inc"

#define VAL int64_t
#define SUM uint64_t
#define TYPED(name) name##_i64
#include "ops/reductions/totals.inc"

static const kernels *const kernels_for[CT_DTYPE_COUNT] = {[CT_F32] = &kernels_f32,
                                                           [CT_F64] = &kernels_f64,
                                                           [CT_I32] = &kernels_i32,
                                                           [CT_I64] = &kernels_i64};

static ct_status total(ct_array *out, totalling job, ct_dtype dtype, ct_error *error) {
    const ct_groups *groups = job.groups;
    const kernels *use = kernels_for[dtype];
    ct_dtype wide = ct_is_integer(dtype) ? CT_I64 : CT_F64;
    if (groups->layout != CT_SCATTERED) {
        int64_t ends[2] = {0, groups->nnz};
        job.outer =
            groups->layout == CT_IN_RUNS ? groups->outer : (ct_array){ends, NULL, 2, CT_I64};
        CT_TRY(ct_array_new(out, wide, groups->count, error));
        job.totals = out->data;
        return ct_for_lines(&job.outer, ct_threads_for_lines(&job.outer), use->runs, &job, error);
    }
    job.parts = 1;
    while (job.parts < MAX_PARTS &&
           groups->nnz / job.parts / 2 > ENTRIES_PER_TOTAL * groups->count + SMALLEST_PART)
        job.parts *= 2;
    CT_TRY(ct_array_zeros(out, wide, groups->count * job.parts, error));
    job.totals = out->data;
    CT_TRY(ct_parallel_for(ct_threads_for(groups->nnz), job.parts, use->scatter, &job, error));
    use->join_parts(&job);
    out->length = groups->count;
    return CT_OK;
}

ct_status ct_group_totals(ct_array *out, const ct_groups *groups, const ct_array *values,
                          ct_term term, const double *centres, ct_error *error) {
    static const double origin = 0;
    totalling job = {groups, .values = values->data, .term = term,
                     .centres = centres ? centres : &origin,
                     .centre_step = centres && groups->layout != CT_ONE_GROUP};
    if (groups->layout != CT_ONE_GROUP || groups->nnz <= CT_BLOCK_LENGTH)
        return total(out, job, values->dtype, error);
    CT_SCOPED(ct_groups) blocks = {0};
    CT_SCOPED(ct_array) partial = {0};
    CT_TRY(ct_groups_in_blocks(&blocks, groups, error));
    job.groups = &blocks;
    CT_TRY(total(&partial, job, values->dtype, error));
    ct_groups rest = {groups->source, 1, .nnz = partial.length};
    return ct_group_totals(out, &rest, &partial, term == CT_PEAK ? CT_PEAK : CT_VALUE, NULL, error);
}
