/* A loop for each short line would spend its time on mispredicted branches. Instead, a strip of
 * lines goes through separate passes: over its entries with no regard to lines, and over its lines
 * with whole vectors. This file is the walk from strip to strip. */

#define STRIP_ENTRIES 1024
#define STRIP_LINES 256
#define STRIP_ROOM (STRIP_ENTRIES + 5 * LANES)
#define STRIP_TURN 16

/* The lines from `line` on that fit in a strip, or else one that is longer. */
typedef struct {
    ct_entries entries; /* from the strip's first entry to the end of the call's */
    int64_t line, lines, size;
    int32_t starts[STRIP_LINES + LANES + 1]; /* of each line that fits, then `size` repeated */
} TYPED(line_strip);

/* Finds how many of the next lines fit in a strip, and where each starts in it. -1 on a bad
 * pointer. Pointers are copied and then checked, so it does not matter how often the copying reads
 * them. */
CT_INLINE int64_t TYPED(cut_strip)(int32_t *restrict starts, const ct_entries *a, int64_t line,
                                   int64_t lines, int64_t start) {
    ct_array outer = a->outer;
    uint32_t too_far = (uint32_t)ct_min(STRIP_ENTRIES, a->end_entry - start) + 1, falls = 0;
    starts[0] = 0;
    for (int64_t i = 1; outer.dtype == CT_I32 && i <= lines; i++) {
        uint32_t offset = ((const uint32_t *)outer.data)[line + i] - (uint32_t)start;
        starts[i] = (int32_t)(offset < too_far ? offset : too_far);
    }
    for (int64_t i = 1; outer.dtype != CT_I32 && i <= lines; i++) {
        uint64_t offset = (uint64_t)ct_index(outer, line + i) - (uint64_t)start;
        starts[i] = (int32_t)(offset < too_far ? offset : too_far);
    }
    __asm__ volatile("" ::"r"(starts) : "memory");
    int32_t fitting = 0;
    for (int64_t i = 1; i <= lines; i++) {
        falls |= starts[i] < starts[i - 1];
        fitting += starts[i] < (int32_t)too_far;
    }
    for (int i = 1; i <= LANES; i++)
        starts[fitting + i] = starts[fitting];
    return falls ? -1 : fitting;
}

CT_INLINE void TYPED(start_strips)(TYPED(line_strip) * s, const ct_entries *a, int64_t first_line) {
    s->entries = *a;
    s->line = first_line;
    s->lines = s->size = 0;
}

/* Moves on to the next strip. False on a bad pointer. */
CT_INLINE bool TYPED(next_strip)(TYPED(line_strip) * s, int64_t end_line) {
    ct_entries *a = &s->entries;
    a->values = (const VAL *)a->values + s->size;
    int64_t start = a->first_entry += s->size, line = s->line += s->lines, end;
    int64_t guess = ct_min(STRIP_LINES, (STRIP_ENTRIES / (a->mean_line + 1) + 8) & ~7);
    if (a->streams)
        ct_read_ahead(ct_array_item(&a->outer, line), guess * ct_item_size(a->outer.dtype));
    s->lines = TYPED(cut_strip)(s->starts, a, line, ct_min(guess, end_line - line), start);
    if (s->lines > 0) s->size = s->starts[s->lines];
    if (s->lines != 0) return s->lines > 0;
    if (!ct_read_line_end(a, line, start, &end)) return false;
    s->lines = 1;
    s->size = end - start;
    return s->size > STRIP_ENTRIES; /* or else the pointer has just changed */
}

CT_INLINE void TYPED(read_turn_ahead)(const char *indices, const VAL *values, ct_dtype index) {
    ct_read_ahead(indices, STRIP_TURN * CT_INDEX_SIZE(index));
    ct_read_ahead(values, STRIP_TURN * sizeof(VAL));
}
