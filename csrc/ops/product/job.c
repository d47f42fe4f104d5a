#include "ops/product/job.h"

#include "formats/validate.h"

enum {
    STREAMED_BYTES = 12 << 20, /* a larger matrix comes from memory on each call */
    NEAR_X_BYTES = 1 << 16,    /* about a first-level cache */
};

/* True of few lines, whose lengths a predictor remembers, and where most lines in a sample
 * are as long as one of the last few. */
static bool lines_repeat(const ct_sparse *a) {
    enum { REMEMBERED = 4096, PLACES = 4, RUN = 16, MEMORY = 4 };
    int64_t lines = a->outer.length - 1, repeats = 0;
    if (lines <= REMEMBERED) return true;
    for (int64_t place = 1; place <= PLACES; place++) {
        uint64_t lengths[MEMORY + RUN];
        for (int64_t i = 0, line = lines / (PLACES + 1) * place; i < MEMORY + RUN; i++, line++) {
            lengths[i] =
                (uint64_t)ct_index(a->outer, line + 1) - (uint64_t)ct_index(a->outer, line);
            bool seen = false;
            for (int64_t back = 1; i >= MEMORY && back <= MEMORY; back++)
                seen |= lengths[i] == lengths[i - back];
            repeats += seen;
        }
    }
    return repeats >= PLACES * RUN * 3 / 4;
}

/* Uneven lines over a large x upset the hardware's prefetcher, so they are read ahead sooner. */
static bool is_streamed(const ct_sparse *a, const ct_entries *entries, const ct_product_io *io) {
    bool is_scattered =
        !entries->lines_repeat && io->dense.x_rows * ct_item_size(io->dtype) > NEAR_X_BYTES;
    return ct_array_bytes(&a->values) + ct_array_bytes(&entries->inner) >
           (is_scattered ? CT_PRIVATE_CACHE : STREAMED_BYTES);
}

ct_product_job ct_job_for(const ct_sparse *a, const ct_product_io *io) {
    ct_product_job job = {a,
                          io,
                          {a->outer, a->inner, .block = {a->block[0], a->block[1]}},
                          .end_line = a->outer.length - 1};
    if (a->format == CT_COO) {
        job.entries.outer = a->coords[0];
        job.entries.inner = a->coords[1];
        job.entries.step = a->coord_step;
        job.end_line = a->values.length; /* each entry counts as a line */
    }
    job.entries.mean_line = job.entries.inner.length / ct_max(job.end_line, 1);
    job.entries.lines_repeat = a->format != CT_COO && lines_repeat(a);
    job.entries.streams = is_streamed(a, &job.entries, io);
    return job;
}

static int64_t first_entry_of(const ct_product_job *job, int64_t line) {
    return job->a->format == CT_COO ? line : ct_index_once(job->a->outer, line);
}

int64_t ct_job_line_at(const ct_product_job *job, int64_t low, int64_t high, int64_t entry) {
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        if (first_entry_of(job, middle) <= entry)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

int64_t ct_job_split(const ct_product_job *job, int64_t pieces, int64_t piece) {
    if (job->a->format == CT_COO) return ct_split_point(job->end_line, pieces, piece);
    return ct_min(ct_max(ct_split_lines(job->a, pieces, piece), job->first_line), job->end_line);
}

bool ct_job_widens(const ct_product_job *job) {
    return !ct_same_bits(job->a->values.dtype, job->io->dtype);
}

int64_t ct_job_strip_end(const ct_product_job *job, int64_t first, int64_t end, int64_t lines,
                         int64_t entries) {
    end = first + ct_min(end - first, ct_max(lines, 1));
    if (entries >= job->entries.inner.length) return end;
    return ct_job_line_at(job, first + 1, end,
                          ct_add_sat(ct_max(first_entry_of(job, first), 0), entries));
}

ct_status ct_job_run(const ct_product_job *job, ct_kernel kernel, const ct_operands *dense,
                     int64_t first, int64_t end, ct_array *scratch, ct_error *error) {
    const ct_sparse *a = job->a;
    ct_entries entries = job->entries;
    entries.first_entry = first_entry_of(job, first);
    entries.end_entry = first_entry_of(job, end);
    if (entries.first_entry < 0 || entries.first_entry > entries.end_entry ||
        entries.end_entry > entries.inner.length)
        return ct_indices_changed(a, error);
    entries.values = ct_array_item(&a->values, entries.first_entry * ct_block_size(a));
    int64_t count = (entries.end_entry - entries.first_entry) * ct_block_size(a);
    if (ct_job_widens(job) && count > 0) {
        scratch->dtype = job->io->dtype;
        CT_TRY(ct_array_reserve(scratch, count, error));
        job->io->kernels.widen(scratch->data, a->values.dtype, entries.values, count);
        entries.values = scratch->data;
    }
    return kernel(&entries, dense, first, end) ? CT_OK : ct_indices_changed(a, error);
}
