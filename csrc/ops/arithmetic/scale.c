#include "ops/arithmetic/scale.h"

#include <float.h>
#include <math.h>

#include "base/pool.h"
#include "base/sizes.h"

enum {
    BLOCK = 4096,        /* values between two looks at whether to give up */
    VALUES_PER_WORK = 4, /* in the units of base/threads.h */
};

typedef struct {
    const ct_array *from, *to;
    ct_scaling how;
    double number;
    int64_t tasks;
    atomic_bool unusual;
} scaling;

/* Returns whether any result is not a normal number. */
#define DEFINE_SCALE(name, type, flag, absolute, least, most)                                      \
    static CT_WIDE_LOOP bool name(const scaling *job, int64_t start, int64_t stop) {               \
        const type *restrict from = job->from->data;                                               \
        type *restrict to = job->to->data; /* NOLINT(bugprone-macro-parentheses): a type */        \
        type number = (type)job->number;                                                           \
        ct_scaling how = job->how;                                                                 \
        flag normal = 0;                                                                           \
        for (int64_t i = start; i < stop; i++) {                                                   \
            type x = how == CT_TIMES  ? from[i] * number                                           \
                     : how == CT_OVER ? from[i] / number                                           \
                                      : absolute(from[i]);                                         \
            to[i] = x;                                                                             \
            normal += (absolute(x) >= (least)) & (absolute(x) <= (most));                          \
        }                                                                                          \
        return normal != stop - start;                                                             \
    }

DEFINE_SCALE(scale_f32, float, int32_t, fabsf, FLT_MIN, FLT_MAX)
DEFINE_SCALE(scale_f64, double, int64_t, fabs, DBL_MIN, DBL_MAX)

static ct_status scale_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    scaling *job = context;
    int64_t start = ct_split_point(job->from->length, job->tasks, task);
    int64_t stop = ct_split_point(job->from->length, job->tasks, task + 1);
    for (; start < stop && !job->unusual; start += BLOCK)
        if ((job->from->dtype == CT_F32 ? scale_f32 : scale_f64)(job, start,
                                                                 ct_min(start + BLOCK, stop)))
            job->unusual = true;
    return CT_OK;
}

ct_status ct_scale_values(ct_array *out, const ct_array *values, ct_scaling how, double number,
                          ct_error *error) {
    CT_TRY(ct_array_new(out, values->dtype, values->length, error));
    int64_t work = values->length / VALUES_PER_WORK;
    int threads = ct_threads_for(work);
    scaling job = {values, out, how, number, .tasks = ct_tasks_for(work, threads)};
    CT_TRY(ct_parallel_for(threads, job.tasks, scale_task, &job, error));
    if (job.unusual) ct_array_release(out);
    return CT_OK;
}
