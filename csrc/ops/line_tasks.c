#include "ops/line_tasks.h"

#include "base/pool.h"
#include "formats/convert.h"
#include "formats/validate.h"

static ct_status secure_outer(ct_sparse *a, ct_error *error) {
    CT_SCOPED(ct_array) borrowed = ct_array_move(&a->outer);
    CT_TRY(ct_array_copy(&a->outer, &borrowed, borrowed.dtype, error));
    return ct_check_pointers(a, error) == CT_OK ? CT_OK : ct_indices_changed(a, error);
}

ct_status ct_sparse_guard(ct_sparse *out, const ct_sparse *a, ct_format format, bool canonical,
                          ct_error *error) {
    if (a->format != format || (canonical && (format == CT_COO || !a->canonical)))
        return ct_sparse_canonical(out, a, format, error);
    if (format == CT_COO) return ct_sparse_secure(out, a, error);
    ct_sparse_share(out, a);
    return ct_array_is_private(&out->outer) ? CT_OK : secure_outer(out, error);
}

ct_status ct_sparse_recheck(ct_sparse *out, const ct_sparse *source, ct_error *error) {
    if (ct_sparse_is_private(source)) return CT_OK;
    ct_status status = ct_sparse_validate(out, error);
    if (status == CT_OK || status == CT_INTERRUPTED || status == CT_NO_MEMORY) return status;
    return ct_indices_changed(source, error);
}

void ct_copy_indices(ct_array to, int64_t at, ct_array from, int64_t start, int64_t count,
                     int64_t shift) {
    if (to.dtype == from.dtype && !shift && count > 0) {
        memmove(ct_array_item(&to, at), ct_array_item(&from, start),
                (size_t)(count * ct_item_size(to.dtype)));
        return;
    }
    if (to.dtype == CT_I32 && from.dtype == CT_I32) {
        uint32_t *target = (uint32_t *)to.data + at;
        const uint32_t *source = (const uint32_t *)from.data + start;
        for (int64_t i = 0; i < count; i++)
            target[i] = source[i] + (uint32_t)shift;
        return;
    }
    for (int64_t i = 0; i < count; i++)
        ct_set_index(to, at + i, (int64_t)((uint64_t)ct_index(from, start + i) + (uint64_t)shift));
}

static int64_t total_work(const ct_array *outer) {
    return ct_add_sat(ct_index(*outer, outer->length - 1), outer->length - 1);
}

static int64_t first_line_of(const ct_array *outer, int64_t tasks, int64_t task) {
    return ct_split_pointers(outer, ct_index(*outer, outer->length - 1), tasks, task);
}

typedef struct {
    const ct_array *outer;
    int64_t tasks;
    ct_lines_fn run;
    const void *context;
} line_loop;

static ct_status run_lines(void *context, int64_t task, int worker, ct_error *error) {
    (void)error;
    const line_loop *loop = context;
    loop->run(loop->context, first_line_of(loop->outer, loop->tasks, task),
              first_line_of(loop->outer, loop->tasks, task + 1), worker);
    return CT_OK;
}

int ct_threads_for_lines(const ct_array *outer) {
    return ct_threads_for(total_work(outer));
}

ct_status ct_for_lines(const ct_array *outer, int threads, ct_lines_fn run, const void *context,
                       ct_error *error) {
    int64_t lines = outer->length - 1;
    int64_t tasks = ct_min(lines, ct_tasks_for(total_work(outer), threads));
    if (tasks <= 1) {
        run(context, 0, lines, 0);
        return CT_OK;
    }
    line_loop loop = {outer, tasks, run, context};
    return ct_parallel_for(threads, tasks, run_lines, &loop, error);
}

/* Pieces that run side by side start where their sources do, and are moved together afterwards.
 * That costs a copy of all but the first, so there are as few as the threads and Ctrl-C allow. */
enum { MAX_PIECES = CT_MAX_THREADS, LONGEST_PIECE = 1 << 24 };

/* Up to a quarter of unused room is kept: once shrunk, a block is too small for malloc to hand to
 * the next call like this one, which would then wait for fresh pages. */
enum { SPARE_SHARE = 4, SPARE_ENTRIES = 64 };

typedef struct {
    const ct_line_filler *filler;
    bool in_order;
    int64_t first_lines[MAX_PIECES + 1], starts[MAX_PIECES], stops[MAX_PIECES];
} filling;

static ct_status fill_piece(void *context, int64_t piece, int worker, ct_error *error) {
    (void)worker, (void)error;
    filling *job = context;
    const ct_line_filler *filler = job->filler;
    int64_t first = job->first_lines[piece], at = ct_index(filler->a->outer, first);
    if (filler->b) at += ct_index(filler->b->outer, first);
    if (job->in_order && piece) at = job->stops[piece - 1];
    job->starts[piece] = at;
    job->stops[piece] = filler->fill(filler->context, first, job->first_lines[piece + 1], at);
    return CT_OK;
}

static void move_items(const ct_array *array, int64_t to, int64_t start, int64_t stop) {
    memmove(ct_array_item(array, to), ct_array_item(array, start),
            (size_t)((stop - start) * ct_item_size(array->dtype)));
}

/* Returns the number of entries. */
static int64_t close_gaps(const filling *job, int64_t pieces) {
    const ct_sparse *out = job->filler->out;
    int64_t at = 0;
    for (int64_t piece = 0; piece < pieces; piece++) {
        int64_t start = job->starts[piece], stop = job->stops[piece];
        int64_t first = job->first_lines[piece], lines = job->first_lines[piece + 1] - first;
        if (start > at) {
            move_items(&out->inner, at, start, stop);
            move_items(&out->values, at, start, stop);
            if (job->filler->more_values) move_items(job->filler->more_values, at, start, stop);
            ct_copy_indices(out->outer, first + 1, out->outer, first + 1, lines, at - start);
        }
        at += stop - start;
    }
    return at;
}

ct_status ct_fill_lines(const ct_line_filler *filler, ct_error *error) {
    const ct_sparse *a = filler->a, *b = filler->b;
    const ct_array *heavier = b && b->inner.length > a->inner.length ? &b->outer : &a->outer;
    int64_t work = ct_sparse_work(filler->out);
    int threads = ct_threads_for(work);
    int64_t pieces = ct_min(MAX_PIECES, ct_round_up(work / LONGEST_PIECE + 1, threads));
    filling job;
    job.filler = filler;
    job.in_order = threads == 1;
    job.first_lines[0] = 0;
    for (int64_t piece = 1; piece <= pieces; piece++)
        job.first_lines[piece] = first_line_of(heavier, pieces, piece);
    CT_TRY(ct_parallel_for(threads, pieces, fill_piece, &job, error));
    int64_t nnz = close_gaps(&job, pieces);
    if (filler->more_values) filler->more_values->length = nnz;
    ct_sparse *out = filler->out;
    if (out->inner.length - nnz > nnz / SPARE_SHARE + SPARE_ENTRIES)
        return ct_compressed_trim(out, nnz, error);
    out->inner.length = out->values.length = nnz;
    return CT_OK;
}
