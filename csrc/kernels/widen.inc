/* The `widen` kernel: plain loops, which the compiler vectorises for this file's target. */

#define WIDEN(type, expression)                                                                    \
    for (int64_t i = 0; i < n; i++) {                                                              \
        type item = ((const type *)from)[i];                                                       \
        ((VAL *)to)[i] = (VAL)(expression);                                                        \
    }                                                                                              \
    break

static void TYPED(widen)(void *restrict to, ct_dtype from_dtype, const void *restrict from,
                         int64_t n) {
    for (; from_dtype == CT_F16 && n >= LANES; n -= LANES) {
        TYPED(vec_store)(to, TYPED(vec_widen)(CT_F16, from));
        to = (VAL *)to + LANES;
        from = (const uint16_t *)from + LANES;
    }
    switch (from_dtype) {
    case CT_BOOL: WIDEN(uint8_t, item != 0);
    case CT_I8: WIDEN(int8_t, item);
    case CT_U8: WIDEN(uint8_t, item);
    case CT_I16: WIDEN(int16_t, item);
    case CT_U16: WIDEN(uint16_t, item);
    case CT_I32: WIDEN(int32_t, item);
    case CT_I64: WIDEN(int64_t, item);
    case CT_F16: WIDEN(uint16_t, ct_half_to_float(item));
    case CT_F32: WIDEN(float, item);
    default: ct_cast(DTYPE, to, from_dtype, from, ct_item_size(from_dtype), n);
    }
}

#undef WIDEN
