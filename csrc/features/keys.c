#include "features/keys.h"

/* Austin Appleby's MurmurHash3, in its 32-bit form with a seed of 0. */

CT_INLINE uint32_t rotate(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

CT_INLINE uint32_t scramble(uint32_t block) {
    return rotate(block * 0xcc9e2d51U, 15) * 0x1b873593U;
}

CT_INLINE uint32_t absorb(uint32_t hash, const uint8_t *block) {
    return rotate(hash ^ scramble(ct_load_u32(block)), 13) * 5 + 0xe6546b64U;
}

/* A loop over a word's blocks would be mispredicted about once a word. It is cheaper to absorb
 * three blocks whatever the length, and then pick the state that was wanted. */
CT_INLINE uint32_t absorb_blocks(const uint8_t *term, uint32_t blocks) {
    uint32_t states[4] = {0};
    for (int64_t i = 0; i < 3; i++)
        states[i + 1] = absorb(states[i], term + 4 * i);
    if (!CT_UNLIKELY(blocks > 3)) return states[blocks];
    uint32_t hash = states[3];
    for (int64_t i = 3; i < blocks; i++)
        hash = absorb(hash, term + 4 * i);
    return hash;
}

CT_INLINE uint32_t murmur3(const uint8_t *term, uint32_t length) {
    static const uint32_t tail_masks[4] = {0, 0xff, 0xffff, 0xffffff};
    uint32_t tail = ct_load_u32(term + (length & ~3U)) & tail_masks[length % 4];
    uint32_t hash = absorb_blocks(term, length / 4) ^ scramble(tail) ^ length;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

/* The column is the magnitude of the hash, read as signed, modulo the width. */
CT_INLINE void hashes_to_keys(uint32_t *keys, int64_t count, uint32_t width, bool power_of_two,
                              uint32_t sign_mask) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t negative = -(keys[i] >> 31), magnitude = (keys[i] ^ negative) - negative;
        uint32_t column = power_of_two ? magnitude & (width - 1) : magnitude % width;
        keys[i] = column | (keys[i] & sign_mask);
    }
}

static void hash_terms(const ct_key_map *map, ct_terms terms, uint32_t *keys) {
    for (int64_t i = 0; i < terms.count; i++) {
        uint32_t length;
        const uint8_t *term = ct_term(&terms, i, &length);
        keys[i] = murmur3(term, length);
    }
    uint32_t width = (uint32_t)map->width, sign_mask = map->alternate_sign ? CT_NEGATIVE : 0;
    if (width & (width - 1))
        hashes_to_keys(keys, terms.count, width, false, sign_mask);
    else
        hashes_to_keys(keys, terms.count, width, true, sign_mask);
}

void ct_find_keys(const ct_key_map *map, const ct_terms *terms, uint32_t *keys) {
    if (map->vocabulary)
        ct_lexicon_find(map->vocabulary, terms, keys);
    else
        hash_terms(map, *terms, keys);
}
