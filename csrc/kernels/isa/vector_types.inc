/* Builds the vector kernels for each real accumulator type, on the vocabulary included before it.
 */

#define VEC TYPED(vec)
#define MASK __typeof__((VEC){0} < (VEC){0})
#define LANES ((int)(VEC_BYTES / sizeof(VAL)))
#define MUL(a, b) ((a) * (b))

#define VAL float
#define DTYPE CT_F32
#define TYPED(name) name##_f32
#include "kernels/choose.inc"

#define VAL double
#define DTYPE CT_F64
#define TYPED(name) name##_f64
#include "kernels/choose.inc"

#define VAL uint32_t
#define DTYPE CT_U32
#define TYPED(name) name##_u32
#define FLOATING(name) name##_f32
#include "kernels/choose_integer.inc"

#define VAL uint64_t
#define DTYPE CT_U64
#define TYPED(name) name##_u64
#define FLOATING(name) name##_f64
#include "kernels/choose_integer.inc"
