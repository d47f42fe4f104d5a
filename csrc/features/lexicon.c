#include "features/lexicon.h"

#include "base/interrupt.h"
#include "base/sizes.h"

enum { LONGEST_INLINE = 15, TERMS_PER_BUCKET = 3, SEEDS_TO_TRY = 64, BATCH = 256 };

/* A short term itself, or a hash of a long one, with the length in the last byte. */
typedef struct {
    uint64_t low, high;
} fingerprint;

typedef struct __attribute__((packed, aligned(4))) {
    uint64_t low, high;
    uint32_t number;
} slot;

CT_INLINE uint64_t fold_product(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The constants are the first bits of the fractions of the golden ratio, pi and e. */
#define GOLDEN 0x9e3779b97f4a7c15U
#define PI 0x243f6a8885a308d3U
#define EULER 0xb7e151628aed2a6bU

static fingerprint long_fingerprint(const uint8_t *term, uint32_t length, uint64_t seed) {
    uint64_t hash = seed + length;
    for (uint32_t at = 0; at + 8 < length; at += 8)
        hash = fold_product(hash ^ ct_load_u64(term + at), GOLDEN);
    hash = fold_product(hash ^ ct_load_u64(term + length - 8), GOLDEN);
    return (fingerprint){hash, (uint64_t)(LONGEST_INLINE + 1) << 56 | length};
}

CT_INLINE fingerprint fingerprint_of(const uint8_t *term, uint32_t length, uint64_t seed) {
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    if (CT_UNLIKELY(length > LONGEST_INLINE)) return long_fingerprint(term, length, seed);
    const uint8_t *mask = (const uint8_t *)ones_then_zeros + 16 - length;
    return (fingerprint){ct_load_u64(term) & ct_load_u64(mask),
                         (ct_load_u64(term + 8) & ct_load_u64(mask + 8)) | (uint64_t)length << 56};
}

CT_INLINE uint64_t hash_of(fingerprint print, uint64_t seed) {
    return fold_product(print.low ^ seed, print.high ^ seed ^ EULER) * GOLDEN;
}

/* Maps the high bits of a hash to 0 to count - 1. */
CT_INLINE uint64_t scale_down(uint64_t hash, int64_t count) {
    return (hash >> 32) * (uint64_t)count >> 32;
}

CT_INLINE uint64_t slot_of(uint64_t hash, uint64_t pilot, int64_t slot_count) {
    return scale_down((hash ^ pilot * EULER) * PI, slot_count);
}

static int64_t slot_count_for(int64_t size) {
    return size + size / 4 + 8;
}

static const uint8_t *stored_term(const ct_lexicon *lexicon, int64_t number, uint32_t *length) {
    const int64_t *ends = lexicon->ends.data;
    int64_t start = number ? ends[number - 1] : 0;
    *length = (uint32_t)(ends[number] - start);
    return (const uint8_t *)lexicon->text.data + start;
}

static bool holds_at(const ct_lexicon *lexicon, int64_t number, const uint8_t *term,
                     uint32_t length) {
    uint32_t stored_length;
    const uint8_t *stored = stored_term(lexicon, number, &stored_length);
    return stored_length == length && memcmp(stored, term, length) == 0;
}

/* ---- Looking up ---- */

/* Of a long term, only a hash has been compared so far. `which` lists their places in `terms`. */
static void confirm_long_terms(const ct_lexicon *lexicon, const ct_terms *terms, uint8_t *which,
                               int count, uint32_t *numbers) {
    int found = 0;
    uint32_t length;
    for (int k = 0; k < count; k++) {
        uint8_t i = which[found] = which[k];
        found += numbers[i] != CT_ABSENT;
    }
    for (int k = 0; k < found; k++)
        __builtin_prefetch(stored_term(lexicon, numbers[which[k]], &length));
    for (int k = 0; k < found; k++) {
        const uint8_t *term = ct_term(terms, which[k], &length);
        if (!holds_at(lexicon, numbers[which[k]], term, length)) numbers[which[k]] = CT_ABSENT;
    }
}

/* Several passes, so that the cache misses of a batch overlap. */
static void find_batch(const ct_lexicon *lexicon, ct_terms terms, uint32_t *numbers) {
    const uint16_t *pilots = lexicon->pilots.data;
    const slot *slots = lexicon->slots.data, *places[BATCH];
    int64_t buckets = lexicon->pilots.length, slot_count = slot_count_for(lexicon->size);
    uint64_t seed = lexicon->seed, hashes[BATCH];
    fingerprint prints[BATCH];
    uint8_t long_terms[BATCH];
    int long_count = 0;
    for (int64_t i = 0; i < terms.count; i++) {
        uint32_t length;
        const uint8_t *term = ct_term(&terms, i, &length);
        prints[i] = fingerprint_of(term, length, seed);
        hashes[i] = hash_of(prints[i], seed);
        __builtin_prefetch(&pilots[scale_down(hashes[i], buckets)]);
        if (CT_UNLIKELY(length > LONGEST_INLINE)) long_terms[long_count++] = (uint8_t)i;
    }
    for (int64_t i = 0; i < terms.count; i++) {
        places[i] = &slots[slot_of(hashes[i], pilots[scale_down(hashes[i], buckets)], slot_count)];
        __builtin_prefetch(places[i]);
        __builtin_prefetch(&places[i]->number); /* which may be on the next cache line */
    }
    for (int64_t i = 0; i < terms.count; i++) {
        uint64_t difference = (places[i]->low ^ prints[i].low) | (places[i]->high ^ prints[i].high);
        numbers[i] = places[i]->number | -(uint32_t)(difference != 0);
    }
    confirm_long_terms(lexicon, &terms, long_terms, long_count, numbers);
}

void ct_lexicon_find(const ct_lexicon *lexicon, const ct_terms *terms, uint32_t *numbers) {
    for (int64_t at = 0; at < terms->count; at += BATCH) {
        ct_terms batch = {terms->text, terms->spans + at, ct_min(BATCH, terms->count - at),
                          terms->n};
        find_batch(lexicon, batch, numbers + at);
    }
}

/* ---- Building ---- */

/* The terms of each bucket, as linked lists. */
typedef struct {
    ct_array hashes, next; /* by term */
    ct_array first, sizes; /* by bucket */
    ct_array taken;        /* by slot */
    uint32_t largest;
} buckets;

static void buckets_release(buckets *b) {
    ct_array *arrays[] = {&b->hashes, &b->next, &b->first, &b->sizes, &b->taken};
    for (size_t i = 0; i < CT_COUNT_OF(arrays); i++)
        ct_array_release(arrays[i]);
}

static fingerprint stored_fingerprint(const ct_lexicon *lexicon, int64_t number) {
    uint32_t length;
    const uint8_t *term = stored_term(lexicon, number, &length);
    return fingerprint_of(term, length, lexicon->seed);
}

static ct_status deal_into_buckets(buckets *b, const ct_lexicon *lexicon, ct_error *error) {
    CT_TRY(ct_array_new(&b->hashes, CT_U64, lexicon->size, error));
    CT_TRY(ct_array_new(&b->next, CT_U32, lexicon->size, error));
    CT_TRY(ct_array_new(&b->first, CT_U32, lexicon->pilots.length, error));
    CT_TRY(ct_array_zeros(&b->sizes, CT_U32, lexicon->pilots.length, error));
    CT_TRY(ct_array_zeros(&b->taken, CT_BOOL, slot_count_for(lexicon->size), error));
    uint64_t *hashes = b->hashes.data;
    uint32_t *next = b->next.data, *first = b->first.data, *sizes = b->sizes.data;
    memset(first, 0xff, (size_t)ct_array_bytes(&b->first));
    for (uint32_t term = 0; term < lexicon->size; term++) {
        CT_TRY(ct_poll_every(term, error));
        hashes[term] = hash_of(stored_fingerprint(lexicon, term), lexicon->seed);
        uint64_t bucket = scale_down(hashes[term], lexicon->pilots.length);
        for (uint32_t other = first[bucket]; other != CT_ABSENT; other = next[other]) {
            uint32_t length;
            const uint8_t *text = stored_term(lexicon, term, &length);
            if (hashes[other] == hashes[term] && holds_at(lexicon, other, text, length))
                return ct_fail(error, CT_INVALID, "terms %" PRIu32 " and %" PRIu32 " are the same",
                               other, term);
        }
        next[term] = first[bucket];
        first[bucket] = term;
        b->largest = (uint32_t)ct_max(b->largest, ++sizes[bucket]);
    }
    return CT_OK;
}

/* Takes a slot for each term of the list, or for none. */
static bool take_slots(const buckets *b, uint32_t first, uint64_t pilot) {
    const uint64_t *hashes = b->hashes.data;
    const uint32_t *next = b->next.data;
    bool *taken = b->taken.data;
    for (uint32_t term = first; term != CT_ABSENT; term = next[term]) {
        bool *wanted = &taken[slot_of(hashes[term], pilot, b->taken.length)];
        if (*wanted) {
            for (uint32_t placed = first; placed != term; placed = next[placed])
                taken[slot_of(hashes[placed], pilot, b->taken.length)] = false;
            return false;
        }
        *wanted = true;
    }
    return true;
}

static bool place_bucket(ct_lexicon *lexicon, const buckets *b, int64_t bucket) {
    const uint64_t *hashes = b->hashes.data;
    const uint32_t *next = b->next.data, first = ((const uint32_t *)b->first.data)[bucket];
    uint64_t pilot = 0;
    while (!take_slots(b, first, pilot))
        if (++pilot > UINT16_MAX) return false;
    ((uint16_t *)lexicon->pilots.data)[bucket] = (uint16_t)pilot;
    for (uint32_t term = first; term != CT_ABSENT; term = next[term]) {
        fingerprint print = stored_fingerprint(lexicon, term);
        slot *place = (slot *)lexicon->slots.data + slot_of(hashes[term], pilot, b->taken.length);
        *place = (slot){print.low, print.high, term};
    }
    return true;
}

/* Large buckets go first, while there is room. It takes two equal hashes to leave `*placed`
 * false.*/
static ct_status place_terms(ct_lexicon *lexicon, bool *placed, ct_error *error) {
    CT_SCOPED(buckets) b = {0};
    CT_TRY(deal_into_buckets(&b, lexicon, error));
    memset(lexicon->pilots.data, 0, (size_t)ct_array_bytes(&lexicon->pilots));
    memset(lexicon->slots.data, 0xff, (size_t)ct_array_bytes(&lexicon->slots));
    const uint32_t *sizes = b.sizes.data;
    *placed = true;
    for (uint32_t size = b.largest; size > 0; size--)
        for (int64_t bucket = 0; bucket < b.sizes.length && *placed; bucket++) {
            CT_TRY(ct_poll_every(bucket, error));
            if (sizes[bucket] == size) *placed = place_bucket(lexicon, &b, bucket);
        }
    return CT_OK;
}

static ct_status copy_terms(ct_lexicon *out, const ct_array *text, const ct_array *ends,
                            ct_error *error) {
    out->text.dtype = CT_U8;
    CT_TRY(ct_reserve_text(&out->text, text->length, error));
    memcpy(out->text.data, text->data, (size_t)text->length);
    ct_pad_text(&out->text, text->length);
    CT_TRY(ct_array_copy(&out->ends, ends, CT_I64, error));
    const int64_t *end = out->ends.data;
    for (int64_t i = 0, start = 0; i < ends->length; start = end[i++])
        if (end[i] < start || end[i] > text->length)
            return ct_fail(error, CT_INVALID,
                           "term %" PRId64 " ends at byte %" PRId64 ", expected %" PRId64
                           " to %" PRId64,
                           i, end[i], start, text->length);
    return CT_OK;
}

ct_status ct_lexicon_build(ct_lexicon *out, const ct_array *text, const ct_array *ends,
                           ct_error *error) {
    out->size = ends->length;
    if (out->size > INT32_MAX) return ct_fail(error, CT_OVERFLOW, "there are over 2^31 - 1 terms");
    CT_TRY(copy_terms(out, text, ends, error));
    CT_TRY(ct_array_new(&out->pilots, CT_U16, out->size / TERMS_PER_BUCKET + 1, error));
    CT_TRY(
        ct_array_new(&out->slots, CT_U8, slot_count_for(out->size) * (int64_t)sizeof(slot), error));
    bool placed = false;
    for (uint64_t attempt = 1; attempt <= SEEDS_TO_TRY && !placed; attempt++) {
        out->seed = attempt * PI;
        CT_TRY(place_terms(out, &placed, error));
    }
    return placed ? CT_OK : ct_fail(error, CT_INVALID, "no hash function tells the terms apart");
}

void ct_lexicon_release(ct_lexicon *lexicon) {
    ct_array_release(&lexicon->pilots);
    ct_array_release(&lexicon->slots);
    ct_array_release(&lexicon->text);
    ct_array_release(&lexicon->ends);
}
