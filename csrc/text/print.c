#include "text/print.h"

#include <float.h>
#include <math.h>

#include "base/os.h"
#include "base/pool.h"
#include "text/tokens.h"

/* Room for the longest number, -2.2250738585072014e-308, and what follows it. */
enum { NUMBER_ROOM = 28, WORK_PER_NUMBER = 200 };

static char *print_text(char *at, const char *text) {
    while (*text)
        *at++ = *text++;
    return at;
}

static char *print_integer(char *at, bool negative, uint64_t magnitude) {
    char digits[20];
    int count = 0;
    do
        digits[count++] = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (negative) *at++ = '-';
    while (count)
        *at++ = digits[--count];
    return at;
}

static char *print_signed(char *at, int64_t value) {
    return print_integer(at, value < 0, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

/* With few digits where those read back as `value`, else with as many as always do. */
static char *print_real(char *at, double value, bool single) {
    if (fabs(value) < 1e15 && value == trunc(value))
        return print_integer(at, signbit(value), (uint64_t)fabs(value));
    int length = ct_format_double(at, NUMBER_ROOM, single ? FLT_DIG : DBL_DIG, value);
    double back;
    bool read = ct_scan_any_number(at, CT_F64, &back);
    if (read && (single ? (float)back == (float)value : back == value)) return at + length;
    return at +
           ct_format_double(at, NUMBER_ROOM, single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG, value);
}

static char *print_item(char *at, const ct_array *array, int64_t i) {
    ct_kind kind = ct_dtypes[array->dtype].kind;
    union {
        double real;
        int64_t integer;
        uint64_t natural;
    } item;
    ct_dtype wide = kind == CT_KIND_FLOAT ? CT_F64 : kind == CT_KIND_SIGNED ? CT_I64 : CT_U64;
    ct_cast(wide, &item, array->dtype, ct_array_item(array, i), 0, 1);
    if (wide == CT_F64) return print_real(at, item.real, array->dtype != CT_F64);
    return wide == CT_I64 ? print_signed(at, item.integer) : print_integer(at, false, item.natural);
}

typedef struct printer {
    int64_t lines;
    /* At most how many numbers the lines before `line` hold. */
    int64_t (*numbers_before)(const void *source, int64_t line);
    char *(*print_line)(const void *source, int64_t line, char *at);
    const void *source;
    char *text;
    int64_t tasks, *lengths;
} printer;

static char *room_of(const printer *job, int64_t task) {
    int64_t line = ct_split_point(job->lines, job->tasks, task);
    return job->text + job->numbers_before(job->source, line) * NUMBER_ROOM;
}

static ct_status print_task(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const printer *job = context;
    char *at = room_of(job, task);
    int64_t stop = ct_split_point(job->lines, job->tasks, task + 1);
    for (int64_t line = ct_split_point(job->lines, job->tasks, task); line < stop; line++)
        at = job->print_line(job->source, line, at);
    job->lengths[task] = at - room_of(job, task);
    return CT_OK;
}

static ct_status print_lines(ct_array *out, printer job, ct_error *error) {
    int64_t numbers = job.numbers_before(job.source, job.lines);
    int64_t work = ct_mul_sat(numbers, WORK_PER_NUMBER);
    int threads = ct_threads_for(work);
    job.tasks = ct_tasks_for(work, threads);
    CT_SCOPED(ct_array) lengths = {0};
    CT_TRY(ct_array_new(&lengths, CT_I64, job.tasks, error));
    CT_TRY(ct_array_new(out, CT_U8, ct_mul_sat(numbers, NUMBER_ROOM), error));
    job.text = out->data;
    job.lengths = lengths.data;
    CT_TRY(ct_parallel_for(threads, job.tasks, print_task, &job, error));
    out->length = 0;
    for (int64_t task = 0; task < job.tasks; out->length += job.lengths[task++])
        memmove(job.text + out->length, room_of(&job, task), (size_t)job.lengths[task]);
    return CT_OK;
}

typedef struct {
    const ct_array *columns;
    int64_t count;
    char separator;
} table;

static int64_t table_numbers(const void *source, int64_t line) {
    return ct_mul_sat(line, ((const table *)source)->count);
}

static char *print_table_line(const void *source, int64_t line, char *at) {
    const table *t = source;
    for (int64_t i = 0; i < t->count; i++) {
        at = print_item(at, &t->columns[i], line);
        *at++ = t->separator;
    }
    at[-1] = '\n';
    return at;
}

ct_status ct_print_columns(ct_array *out, const ct_array *columns, int64_t count, char separator,
                           ct_error *error) {
    table source = {columns, count, separator};
    printer job = {
        .lines = count ? columns[0].length : 0, table_numbers, print_table_line, &source};
    return print_lines(out, job, error);
}

static int64_t example_numbers(const void *source, int64_t line) {
    const ct_examples *e = source;
    return 2 * ct_index(e->features->outer, line) + ct_index(e->labels->outer, line) + 2 * line;
}

static char *print_example(const void *source, int64_t line, char *at) {
    const ct_examples *e = source;
    const char *start = at;
    for (int64_t p = ct_index(e->labels->outer, line); p < ct_index(e->labels->outer, line + 1);) {
        if (at > start) *at++ = ',';
        at = print_item(at, &e->labels->values, p++);
    }
    if (e->weights) at = print_real(print_text(at, ":"), e->weights[line], false);
    if (e->qids) at = print_signed(print_text(at, " qid:"), e->qids[line]);
    const ct_sparse *x = e->features;
    for (int64_t p = ct_index(x->outer, line); p < ct_index(x->outer, line + 1); p++) {
        *at++ = ' ';
        at = print_signed(at, ct_index(x->inner, p) + e->base);
        *at++ = ':';
        at = print_item(at, &x->values, p);
    }
    /* A blank line would be no row at all. */
    if (at == start) at = print_text(at, e->base ? " 1:0" : " 0:0");
    *at++ = '\n';
    return at;
}

ct_status ct_print_svmlight(ct_array *out, const ct_examples *rows, ct_error *error) {
    printer job = {.lines = rows->features->shape[0], example_numbers, print_example, rows};
    return print_lines(out, job, error);
}
