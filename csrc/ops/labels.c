#include "ops/labels.h"

#include <inttypes.h>

#include "base/interrupt.h"

ct_status ct_id_map_new(ct_id_map *out, const int64_t *ids, int64_t count, int64_t bound,
                        int64_t work, ct_error *error) {
    out->ids = ids;
    int64_t slots = ct_add_sat(bound, 1); /* the last stays empty, for ids out of range */
    if (ct_is_vast(bound, ct_add_sat(count, work))) {
        /* Room to spare keeps most searches to one probe, whose outcome the CPU can predict. */
        int64_t wanted = ct_max(4 * count, ct_min(2 * work, 64 * count));
        int bits = 64 - __builtin_clzll((uint64_t)wanted | 8);
        out->shift = 64 - bits;
        slots = (int64_t)1 << bits;
    }
    return ct_array_zeros(&out->slots, ct_index_dtype(count), slots, error);
}

ct_status ct_label_indices(ct_array *labels, ct_array *ids, const ct_array *indices, int64_t bound,
                           ct_error *error) {
    int64_t count = indices->length, distinct = 0;
    CT_SCOPED(ct_id_map) map = {0};
    CT_TRY(ct_array_new(labels, indices->dtype, count, error));
    CT_TRY(ct_array_new(ids, CT_I64, count, error));
    CT_TRY(ct_id_map_new(&map, ids->data, count, bound, count, error));
    int64_t *list = ids->data;
    ct_array from = *indices, to = *labels;
    for (int64_t p = 0; p < count; p++) {
        CT_TRY(ct_poll_every(p, error));
        int64_t id = ct_index_once(from, p);
        if (!ct_in_range(id, bound))
            return ct_fail(error, CT_INVALID,
                           "a borrowed index has changed to %" PRId64 "; it must be below %" PRId64,
                           id, bound);
        int64_t slot = ct_id_slot(map, id), held = ct_index(map.slots, slot);
        list[distinct] = id;
        distinct += !held;
        held = held ? held : distinct;
        ct_set_index(map.slots, slot, held);
        ct_set_index(to, p, held - 1);
    }
    ids->length = distinct;
    return CT_OK;
}
