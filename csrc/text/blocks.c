#include "text/blocks.h"

#include <inttypes.h>

#include "base/pool.h"
#include "base/sizes.h"

enum { WORK_PER_BYTE = 2, MAX_GROWTH = 64 };

typedef struct {
    ct_piece piece;
    int64_t room[CT_TABLE_COUNT], first[CT_TABLE_COUNT];
} slot;

typedef struct {
    slot *slots;
    int64_t count;
    const ct_lines *lines;
    ct_piece_parser parse;
    const void *format;
} block;

ct_status ct_lines_check(const ct_lines *lines, const char *text, int64_t length, ct_error *error) {
    if (length <= INT32_MAX && (length == 0 || text[length - 1] == '\n')) return CT_OK;
    return ct_fail(error, CT_INVALID,
                   "line %" PRId64 ": longer than the limit of %" PRId64 " bytes", lines->lines + 1,
                   length);
}

/* Counts in runs short enough for a byte, which lets the compiler use whole vectors. */
static int64_t count_of(char wanted, const char *at, const char *end) {
    enum { RUN = 240 };
    int64_t total = 0;
    for (; end - at >= RUN; at += RUN) {
        uint8_t count = 0;
        for (int i = 0; i < RUN; i++)
            count = (uint8_t)(count + (at[i] == wanted));
        total += count;
    }
    for (; at < end; at++)
        total += *at == wanted;
    return total;
}

static ct_status measure_piece(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker, (void)error;
    const block *job = context;
    const ct_table *tables = job->lines->tables;
    const char *begin = job->slots[task].piece.begin, *end = job->slots[task].piece.end;
    int64_t *room = job->slots[task].room;
    room[CT_PER_LINE] = count_of('\n', begin, end);
    if (tables[CT_PER_COLON].width) room[CT_PER_COLON] = count_of(':', begin, end);
    if (tables[CT_PER_FIELD].width)
        room[CT_PER_FIELD] = room[CT_PER_LINE] + count_of(',', begin, end);
    return CT_OK;
}

static ct_status parse_piece(void *context, int64_t task, int worker, ct_error *error) {
    (void)worker;
    const block *job = context;
    ct_piece piece = job->slots[task].piece; /* a copy, or neighbours would share cache lines */
    CT_TRY(job->parse(job->format, &piece, error));
    job->slots[task].piece = piece;
    return CT_OK;
}

static void cut_pieces(const block *job, const char *text, int64_t length) {
    const char *begin = text, *end = text + length;
    for (int64_t i = 0; i < job->count; i++) {
        const char *stop = text + ct_split_point(length, job->count, i + 1);
        if (stop <= begin)
            stop = begin;
        else
            stop = (const char *)memchr(stop - 1, '\n', (size_t)(end - stop + 1)) + 1;
        job->slots[i].piece = (ct_piece){.begin = begin, .end = stop};
        begin = stop;
    }
}

ct_status ct_table_resize(ct_table *table, int64_t rows, ct_error *error) {
    for (int i = 0; i < table->width; i++)
        CT_TRY(ct_array_resize(&table->columns[i], rows, error));
    return CT_OK;
}

/* Makes room for `rows`, which the first `bytes` of the text need. Where the text's length is
 * known, that is room for the rest too: pages that stay untouched cost nothing. */
static ct_status reserve(ct_table *table, int64_t rows, int64_t bytes, int64_t expected_bytes,
                         ct_error *error) {
    if (!table->width || (table->columns[0].buffer && rows <= table->columns[0].length))
        return CT_OK;
    double growth = 1.5;
    if (bytes == expected_bytes) growth = 1;
    if (bytes < expected_bytes) growth = 1.125 * (double)expected_bytes / (double)bytes;
    if (growth > MAX_GROWTH) growth = MAX_GROWTH / 8.0;
    return ct_table_resize(table, (int64_t)((double)rows * growth), error);
}

static ct_status place_pieces(ct_lines *lines, const block *job, int64_t length, ct_error *error) {
    for (int t = 0; t < CT_TABLE_COUNT; t++) {
        int64_t row = lines->tables[t].used;
        for (slot *s = job->slots; s < job->slots + job->count; row += s->room[t], s++)
            s->first[t] = s->piece.next[t] = row;
        CT_TRY(
            reserve(&lines->tables[t], row, lines->bytes + length, lines->expected_bytes, error));
    }
    int64_t line = lines->lines + 1;
    for (slot *s = job->slots; s < job->slots + job->count; line += s->room[CT_PER_LINE], s++)
        s->piece.line = line;
    return CT_OK;
}

static void append_rows(ct_table *table, int64_t first, int64_t stop) {
    for (int i = 0; i < table->width && first != table->used; i++) {
        const ct_array *column = &table->columns[i];
        memmove(ct_array_item(column, table->used), ct_array_item(column, first),
                (size_t)((stop - first) * ct_item_size(column->dtype)));
    }
    table->used += stop - first;
}

static void append_piece(ct_lines *lines, const slot *s) {
    for (int t = 0; t < CT_TABLE_COUNT; t++)
        append_rows(&lines->tables[t], s->first[t], s->piece.next[t]);
    for (int event = 0; event < CT_MAX_EVENTS; event++)
        ct_sight(&lines->seen, event, s->piece.seen.first_line[event]);
    ct_sight_size(&lines->seen, s->piece.seen.largest, s->piece.seen.largest_line);
    lines->lines += s->room[CT_PER_LINE];
    lines->bytes += s->piece.end - s->piece.begin;
}

ct_status ct_lines_parse(ct_lines *lines, const char *text, int64_t length, ct_piece_parser parse,
                         const void *format, ct_error *error) {
    if (length == 0) return CT_OK;
    int threads = ct_threads_for(length * WORK_PER_BYTE);
    int64_t count = lines->piece_bytes ? ct_ceil_div(length, lines->piece_bytes)
                                       : ct_tasks_for(length * WORK_PER_BYTE, threads);
    CT_SCOPED(ct_array) slots = {0};
    CT_TRY(ct_array_zeros(&slots, CT_U8, count * (int64_t)sizeof(slot), error));
    block job = {slots.data, count, lines, parse, format};
    cut_pieces(&job, text, length);
    CT_TRY(ct_parallel_for(threads, count, measure_piece, &job, error));
    CT_TRY(place_pieces(lines, &job, length, error));
    CT_TRY(ct_parallel_for(threads, count, parse_piece, &job, error));
    for (int64_t i = 0; i < count; i++)
        append_piece(lines, &job.slots[i]);
    return CT_OK;
}

void ct_lines_release(ct_lines *lines) {
    for (int t = 0; t < CT_TABLE_COUNT; t++)
        for (int i = 0; i < CT_MAX_TABLE_WIDTH; i++)
            ct_array_release(&lines->tables[t].columns[i]);
}
