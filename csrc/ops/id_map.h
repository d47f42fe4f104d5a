/* Numbering the few ids that are in use, so that work need not grow with the length of an axis. */
#pragma once

#include "formats/indices.h"

/* Whether an axis is so long, against the `work` done on it, that a table over it would not pay. */
static inline bool ct_is_vast(int64_t length, int64_t work) {
    /* Clearing eight slots costs about as much as hashing one id, and a small table is free. */
    enum { SLOTS_PER_ID = 8, FREE_IDS = 64 };
    return length / SLOTS_PER_ID > ct_add_sat(work, FREE_IDS);
}

/* Whether a result should be CT_COO because its line pointers would dwarf the `work` of making it.
 * Those of about a million lines cost too little to change a format for. */
static inline bool ct_too_many_lines(int64_t lines, int64_t work) {
    enum { NEGLIGIBLE_WORK = 1 << 17 };
    return ct_is_vast(lines, ct_add_sat(work, NEGLIGIBLE_WORK));
}

/* Finds the label of an id: its place in a list. */
typedef struct {
    ct_array slots;     /* label + 1, or 0; by id, or hashed where the axis is vast */
    const int64_t *ids; /* the list */
    int shift;          /* turns a hash into a slot; 0 where slots go by id */
} ct_id_map;

/* An empty map for up to `count` labels of ids below `bound`, which will be asked `work` times. */
ct_status ct_id_map_new(ct_id_map *out, const int64_t *ids, int64_t count, int64_t bound,
                        int64_t work, ct_error *error);

static inline void ct_id_map_release(ct_id_map *map) {
    ct_array_release(&map->slots);
}

/* The slot that holds the label of `id`, or would. Safe for any id. */
CT_INLINE int64_t ct_id_slot(ct_id_map map, int64_t id) {
    int64_t last = map.slots.length - 1;
    if (!map.shift) return ct_in_range(id, last) ? id : last;
    int64_t slot = (int64_t)(((uint64_t)id * 0x9e3779b97f4a7c15U) >> map.shift);
    for (int64_t held; (held = ct_index(map.slots, slot)) && map.ids[held - 1] != id;)
        slot = (slot + 1) & last;
    return slot;
}

/* The label of `id`, or -1. */
CT_INLINE int64_t ct_id_label(ct_id_map map, int64_t id) {
    return ct_index(map.slots, ct_id_slot(map, id)) - 1;
}

/* Numbers the distinct `indices`, which may be borrowed, in order of appearance: afterwards
 * indices[p] is ids[labels[p]]. `labels` has the dtype of `indices`, and `ids` is CT_I64.
 * CT_INVALID if an index is not below `bound`. */
ct_status ct_label_indices(ct_array *labels, ct_array *ids, const ct_array *indices, int64_t bound,
                           ct_error *error);
