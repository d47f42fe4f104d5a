/* Reading a block of lines on threads, straight into the arrays of the result.
 *
 * A block is cut into pieces at line ends. A quick count of each piece's newlines, colons and
 * commas gives its line numbers and the most that it can add to each table. The pieces are then
 * parsed side by side, and the gaps that comments and blank lines left are closed. So memory
 * follows the text that was seen, never what a header declares. */
#pragma once

#include "base/array.h"

/* A table gains at most one row for each line, each colon, or each line and each comma. */
enum { CT_PER_LINE, CT_PER_COLON, CT_PER_FIELD, CT_TABLE_COUNT };
enum { CT_MAX_TABLE_WIDTH = 3, CT_MAX_EVENTS = 10 };

/* Arrays that grow together. Set `width` and their dtypes, and leave the rest zero. */
typedef struct {
    int width;
    int64_t used;
    ct_array columns[CT_MAX_TABLE_WIDTH];
} ct_table;

/* Where things of note were first seen. Each format numbers its own events; line 0 is never. */
typedef struct {
    int64_t first_line[CT_MAX_EVENTS];
    int64_t largest, largest_line;
} ct_sightings;

static inline void ct_sight(ct_sightings *seen, int event, int64_t line) {
    if (!seen->first_line[event]) seen->first_line[event] = line;
}

static inline void ct_sight_size(ct_sightings *seen, int64_t size, int64_t line) {
    if (line && (size > seen->largest || !seen->largest_line)) {
        seen->largest = size;
        seen->largest_line = line;
    }
}

typedef struct {
    const char *begin, *end;
    int64_t line;                 /* the number of its first line */
    int64_t next[CT_TABLE_COUNT]; /* the next row to fill in each table */
    ct_sightings seen;
} ct_piece;

/* Parses a piece into the tables, advancing `piece->next` and noting what it sees. */
typedef ct_status (*ct_piece_parser)(const void *format, ct_piece *piece, ct_error *error);

/* What a reader has gathered. Starts zeroed, but for the tables' layout. */
typedef struct {
    ct_table tables[CT_TABLE_COUNT];
    ct_sightings seen;
    int64_t lines, bytes;   /* read so far */
    int64_t expected_bytes; /* the length of all the text if it is known, to grow in few steps */
    int64_t piece_bytes;    /* for tests: cut this finely */
} ct_lines;

/* Checks that a block is whole lines. One that does not end in a newline is taken for the start
 * of a line that the caller found too long to hold. */
ct_status ct_lines_check(const ct_lines *lines, const char *text, int64_t length, ct_error *error);

/* Parses a checked block and appends it. After a failure the rows that were there are unchanged. */
ct_status ct_lines_parse(ct_lines *lines, const char *text, int64_t length, ct_piece_parser parse,
                         const void *format, ct_error *error);

/* Gives every column room for exactly `rows`. */
ct_status ct_table_resize(ct_table *table, int64_t rows, ct_error *error);

/* Hands over a column, leaving an empty one of the same dtype. */
static inline ct_array ct_table_take(ct_table *table, int column) {
    ct_array taken = ct_array_move(&table->columns[column]);
    table->columns[column].dtype = taken.dtype;
    return taken;
}

void ct_lines_release(ct_lines *lines);
