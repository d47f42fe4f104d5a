#include "ops/id_map.h"

#include <inttypes.h>

#include "base/interrupt.h"
#include "ops/line_tasks.h"

ct_status ct_id_map_new(ct_id_map *out, const int64_t *ids, int64_t count, int64_t bound,
                        int64_t work, ct_error *error) {
    out->ids = ids;
    int64_t slots = ct_add_sat(bound, 1); /* the last stays empty, for ids out of range */
    if (ct_is_vast(bound, ct_add_sat(count, work))) {
        /* Room to spare keeps most searches to one probe, whose outcome the CPU can predict. */
        enum { LEAST_SLOTS_PER_ID = 4, MOST_SLOTS_PER_ID = 64 };
        int64_t wanted =
            ct_max(LEAST_SLOTS_PER_ID * count, ct_min(2 * work, MOST_SLOTS_PER_ID * count));
        int bits = 64 - __builtin_clzll((uint64_t)wanted | 8);
        out->shift = 64 - bits;
        slots = (int64_t)1 << bits;
    }
    return ct_array_zeros(&out->slots, ct_index_dtype(count), slots, error);
}

CT_INLINE ct_status label_as(ct_dtype width, ct_array labels, ct_array *ids, ct_array indices,
                             ct_id_map map, int64_t bound, ct_error *error) {
    int64_t *list = ids->data, distinct = 0;
    labels = ct_with_width(labels, width);
    indices = ct_with_width(indices, width);
    map.slots = ct_with_width(map.slots, width);
    for (int64_t p = 0; p < indices.length; p++) {
        CT_TRY(ct_poll_every(p, error));
        int64_t id = ct_index_once(indices, p);
        if (!ct_in_range(id, bound))
            return ct_fail(error, CT_INVALID,
                           "a borrowed index has changed to %" PRId64 "; it must be below %" PRId64,
                           id, bound);
        int64_t slot = ct_id_slot(map, id), held = ct_index(map.slots, slot);
        if (!held) {
            list[distinct] = id;
            ct_set_index(map.slots, slot, held = ++distinct);
        }
        ct_set_index(labels, p, held - 1);
    }
    ids->length = distinct;
    return CT_OK;
}

ct_status ct_label_indices(ct_array *labels, ct_array *ids, const ct_array *indices, int64_t bound,
                           ct_error *error) {
    int64_t count = indices->length;
    CT_SCOPED(ct_id_map) map = {0};
    CT_TRY(ct_array_new(labels, indices->dtype, count, error));
    CT_TRY(ct_array_new(ids, CT_I64, count, error));
    CT_TRY(ct_id_map_new(&map, ids->data, count, bound, count, error));
    if (indices->dtype == CT_I32 && map.slots.dtype == CT_I32)
        return label_as(CT_I32, *labels, ids, *indices, map, bound, error);
    return label_as(CT_ANY_WIDTH, *labels, ids, *indices, map, bound, error);
}
