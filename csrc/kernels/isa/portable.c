/* Plain loops for every accumulator type: the reference that the vector kernels are held to. */
#include "kernels/isa.h"

#define MUL(a, b) ((a) * (b))

#define VAL uint32_t
#define DTYPE CT_U32
#define TYPED(name) name##_u32
#include "kernels/isa/portable.inc"

#define VAL uint64_t
#define DTYPE CT_U64
#define TYPED(name) name##_u64
#include "kernels/isa/portable.inc"

#define VAL float
#define DTYPE CT_F32
#define TYPED(name) name##_f32
#include "kernels/isa/portable.inc"

#define VAL double
#define DTYPE CT_F64
#define TYPED(name) name##_f64
#include "kernels/isa/portable.inc"

/* The schoolbook product, as numpy has it. C's own calls a library routine to rescue infinities. */
#undef MUL
#define MUL(a, b)                                                                                  \
    __builtin_complex(__real__(a) * __real__(b) - __imag__(a) * __imag__(b),                       \
                      __real__(a) * __imag__(b) + __imag__(a) * __real__(b))

#define VAL float _Complex
#define DTYPE CT_C64
#define TYPED(name) name##_c64
#include "kernels/isa/portable.inc"

#define VAL double _Complex
#define DTYPE CT_C128
#define TYPED(name) name##_c128
#include "kernels/isa/portable.inc"

const ct_isa ct_isa_portable = {
    "portable",
    .kernels = {[CT_U32] = &kernels_u32,
                [CT_U64] = &kernels_u64,
                [CT_F32] = &kernels_f32,
                [CT_F64] = &kernels_f64,
                [CT_C64] = &kernels_c64,
                [CT_C128] = &kernels_c128},
};
