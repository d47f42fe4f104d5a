#include "ops/spgemm/collect.h"

#include <inttypes.h>
#include <math.h>
#include <stdalign.h>

#include "base/interrupt.h"
#include "base/os.h"
#include "base/pool.h"
#include "ops/line_tasks.h"
#include "ops/reductions/groups.h"

enum {
    SMALL_RESULT = 1 << 16, /* entries; allocating this many costs less than a sample would */
    MOST_SAMPLES = 256,     /* enough to estimate to within about a twentieth */
    SAMPLE_SHARE = 64,      /* samples take one part in this many of the work */
    SPARE_ROOM = 1024,      /* entries, since a row reserves more than it fills */
    TASK_ENTRIES = 1 << 14, /* a thread's finished tasks then wait in its own cache */
    TASKS_PER_WAVE = 8,     /* for each thread, which then idles for half a task in as many */
};

static void ct_sink_release(ct_sink *sink) {
    ct_array_release(&sink->columns);
    ct_array_release(&sink->values);
}

static ct_sink empty_sink(ct_dtype dtype) {
    return (ct_sink){.columns.dtype = CT_I32, .values.dtype = dtype};
}

/* At the peak: a result that needs wider indices holds its columns twice at the end. */
static int64_t entry_size(int64_t entries, ct_dtype dtype) {
    int64_t wider = ct_index_dtype(entries) == CT_I32 ? 0 : ct_item_size(CT_I64);
    return ct_item_size(CT_I32) + wider + ct_item_size(dtype);
}

static bool fits(int64_t entries, ct_dtype dtype) {
    return ct_fits_in_memory(ct_mul_sat(entries, entry_size(entries, dtype)));
}

/* Gives the sink room for `room` entries, unless even the `needed` ones are too many. */
static ct_status resize(ct_sink *sink, int64_t needed, int64_t room, ct_error *error) {
    ct_dtype dtype = sink->values.dtype;
    if (!fits(needed, dtype))
        return ct_fail(error, CT_NO_MEMORY,
                       "the product has about %.2g entries and needs %.3g GB; matmul_top_k with "
                       "a small k, or matmul_masked, computes a part of it",
                       (double)needed, (double)needed * (double)entry_size(needed, dtype) / 1e9);
    if (!fits(room, dtype)) room = needed + (room - needed) / 16;
    CT_TRY(ct_array_resize(&sink->columns, room, error));
    return ct_array_resize(&sink->values, room, error);
}

ct_status ct_sink_grow(ct_sink *sink, int64_t more, ct_error *error) {
    int64_t needed = sink->count + more;
    return resize(sink, needed, needed + needed / 4, error);
}

/* ---- How large the result will be ---- */

static int64_t row_count(const ct_row_source *source) {
    return source->work->length - 1;
}

static int64_t work_before(const ct_row_source *source, int64_t row) {
    return ((const int64_t *)source->work->data)[row];
}

static int64_t work_of(const ct_row_source *source, int64_t row) {
    return work_before(source, row + 1) - work_before(source, row);
}

static int64_t most_entries(const ct_row_source *source) {
    int64_t most = 0;
    for (int64_t row = 0; row < row_count(source); row++)
        most += ct_min(work_of(source, row), source->longest_row);
    return most;
}

/* Steps of the golden ratio spread the samples evenly over the work, wherever they stop. */
static int64_t sampled_row(const ct_row_source *source, int sample) {
    int64_t rows = row_count(source);
    double place = fmod(0.5 + 0.6180339887498949 * sample, 1) * (double)work_before(source, rows);
    return ct_lower_bound(*source->work, 1, 0, rows, (int64_t)place + 1) - 1;
}

/* The more samples agree, the less an estimate must exceed the memory by: fivefold after eight. */
static bool is_surely_too_large(int64_t expected, int samples, ct_dtype dtype) {
    enum { FEWEST_SAMPLES = 8, DOUBT = 32 };
    return samples >= FEWEST_SAMPLES && !fits(expected / (samples + DOUBT) * samples, dtype);
}

/* Scales `most` by how full some rows turn out. The budget never cuts short a coming refusal. */
static ct_status estimate(int64_t *expected, const ct_row_source *source, int64_t most,
                          ct_error *error) {
    CT_SCOPED(ct_sink) trial = empty_sink(source->dtype);
    int64_t budget = work_before(source, row_count(source)) / SAMPLE_SHARE;
    double found = 0, possible = 0;
    *expected = most;
    for (int sample = 0; most > SMALL_RESULT && sample < MOST_SAMPLES; sample++) {
        int64_t row = sampled_row(source, sample), work = work_of(source, row);
        if ((budget -= work) < 0 && fits(*expected, source->dtype)) break;
        if (is_surely_too_large(*expected, sample, source->dtype)) break;
        trial.count = 0;
        CT_TRY(source->write_row(source->context, row, 0, &trial, error));
        CT_TRY(ct_poll_interrupt(error));
        found += (double)trial.count / (double)work; /* a row is drawn in step with its work */
        possible += (double)ct_min(work, source->longest_row) / (double)work;
        *expected = (int64_t)((double)most * found / possible);
    }
    return CT_OK;
}

/* ---- Writing. One thread writes straight into the result. Several work in waves: each task fills
 * a sink of its own, which is copied to its place during the next wave, once that is known. ---- */

typedef struct {
    alignas(CT_CACHE_LINE) ct_sink sink;
    int64_t first_row, end_row, place;
} slot;

typedef struct {
    const ct_row_source *source;
    ct_sink *whole;
    ct_array outer;
    int64_t tasks, first_task, expected;
    ct_array slots;
    int64_t slot_count;
} collection;

static void collection_release(collection *job) {
    for (int64_t i = 0; i < job->slot_count; i++)
        ct_sink_release(&((slot *)job->slots.data)[i].sink);
    ct_array_release(&job->slots);
}

static int64_t first_row_of(const collection *job, int64_t task) {
    const ct_row_source *source = job->source;
    return ct_split_pointers(source->work, work_before(source, row_count(source)), job->tasks,
                             task);
}

static ct_status write_rows(const collection *job, int64_t first, int64_t end, int worker,
                            ct_sink *sink, ct_error *error) {
    const ct_row_source *source = job->source;
    ct_array outer = job->outer;
    for (int64_t row = first; row < end; row++) {
        if (work_of(source, row))
            CT_TRY(source->write_row(source->context, row, worker, sink, error));
        ct_set_index(outer, row + 1, sink->count);
    }
    return CT_OK;
}

static ct_status write_in_place(void *context, int64_t task, int worker, ct_error *error) {
    const collection *job = context;
    return write_rows(job, first_row_of(job, task), first_row_of(job, task + 1), worker, job->whole,
                      error);
}

static void copy_items(const ct_array *to, int64_t place, const ct_array *from, int64_t count) {
    if (count)
        memcpy(ct_array_item(to, place), from->data, (size_t)count * ct_item_size(to->dtype));
}

static ct_status deliver_and_refill(void *context, int64_t index, int worker, ct_error *error) {
    const collection *job = context;
    slot *own = (slot *)job->slots.data + index;
    ct_sink *sink = &own->sink;
    copy_items(&job->whole->columns, own->place, &sink->columns, sink->count);
    copy_items(&job->whole->values, own->place, &sink->values, sink->count);
    ct_copy_indices(job->outer, own->first_row + 1, job->outer, own->first_row + 1,
                    own->end_row - own->first_row, own->place);
    sink->count = 0;
    own->first_row = first_row_of(job, job->first_task + index);
    own->end_row = first_row_of(job, job->first_task + index + 1);
    CT_TRY(ct_sink_reserve(sink, job->expected / job->tasks, error));
    return write_rows(job, own->first_row, own->end_row, worker, sink, error);
}

static ct_status write_in_waves(collection *job, ct_error *error) {
    const ct_row_source *source = job->source;
    int64_t count = ct_min(job->tasks, (int64_t)source->threads * TASKS_PER_WAVE);
    CT_TRY(ct_array_new(&job->slots, CT_U8, count * (int64_t)sizeof(slot), error));
    slot *slots = job->slots.data;
    for (; job->slot_count < count; job->slot_count++)
        slots[job->slot_count] = (slot){.sink = empty_sink(source->dtype)};
    for (; job->first_task < job->tasks + count; job->first_task += count) {
        CT_TRY(ct_parallel_for(source->threads, count, deliver_and_refill, job, error));
        for (int64_t i = 0; i < count; i++) {
            CT_TRY(ct_sink_reserve(job->whole, slots[i].sink.count, error));
            slots[i].place = job->whole->count;
            job->whole->count += slots[i].sink.count;
        }
    }
    return CT_OK;
}

/* A little unused room is kept: malloc cannot use a shrunk block for the next such result. */
static ct_status hand_over(ct_sparse *out, ct_sink *whole, const ct_array *outer, ct_error *error) {
    int64_t nnz = whole->count;
    if (whole->values.length - nnz > nnz / 4 + CT_CACHE_LINE) CT_TRY(resize(whole, 0, nnz, error));
    whole->columns.length = whole->values.length = nnz;
    out->values = ct_array_move(&whole->values);
    CT_TRY(ct_values_as(&out->outer, outer, ct_index_dtype(nnz), error));
    return ct_values_as(&out->inner, &whole->columns, ct_index_dtype(nnz), error);
}

ct_status ct_collect_rows(ct_sparse *out, const ct_row_source *source, ct_error *error) {
    int64_t rows = row_count(source), most = most_entries(source), expected;
    CT_TRY(estimate(&expected, source, most, error));
    CT_SCOPED(ct_sink) whole = empty_sink(source->dtype);
    CT_SCOPED(ct_array) outer = {0};
    CT_TRY(resize(&whole, expected, ct_min(expected + expected / 8, most) + SPARE_ROOM, error));
    CT_TRY(ct_array_new(&outer, ct_index_dtype(most), rows + 1, error));
    ct_set_index(outer, 0, 0);

    int64_t tasks = ct_tasks_for(work_before(source, rows), source->threads);
    tasks = ct_min(ct_max(tasks, expected / TASK_ENTRIES), rows);
    CT_SCOPED(collection) job = {source, &whole, outer, tasks, .expected = expected};
    CT_TRY(source->threads > 1 ? write_in_waves(&job, error)
                               : ct_parallel_for(1, tasks, write_in_place, &job, error));
    *out = (ct_sparse){CT_CSR, 2, .shape = {rows, source->cols}, .block = {1, 1}};
    return hand_over(out, &whole, &outer, error);
}
