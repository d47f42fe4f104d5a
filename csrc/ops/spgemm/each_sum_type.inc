/* Includes the file that EACH_TYPE names once for each type that products are summed in, with VAL,
 * TYPED(name) and MULTIPLY(x, y) defined. Integers are unsigned, so that they wrap. */

#define MULTIPLY(x, y) ((x) * (y))

#define VAL uint32_t
#define TYPED(name) name##_u32
#include EACH_TYPE

#define VAL uint64_t
#define TYPED(name) name##_u64
#include EACH_TYPE

#define VAL float
#define TYPED(name) name##_f32
#include EACH_TYPE

#define VAL double
#define TYPED(name) name##_f64
#include EACH_TYPE

/* numpy's product; C's own calls a library function to recover infinities. */
#undef MULTIPLY
#define MULTIPLY(x, y)                                                                             \
    __builtin_complex(__real__(x) * __real__(y) - __imag__(x) * __imag__(y),                       \
                      __real__(x) * __imag__(y) + __imag__(x) * __real__(y))

#define VAL float _Complex
#define TYPED(name) name##_c64
#include EACH_TYPE

#define VAL double _Complex
#define TYPED(name) name##_c128
#include EACH_TYPE

/* A table, by ct_accumulator_dtype, of the addresses of TYPED(name). */
#define BY_SUM_TYPE(name)                                                                          \
    {                                                                                              \
        [CT_U32] = &name##_u32, [CT_U64] = &name##_u64, [CT_F32] = &name##_f32,                    \
        [CT_F64] = &name##_f64, [CT_C64] = &name##_c64, [CT_C128] = &name##_c128                   \
    }
