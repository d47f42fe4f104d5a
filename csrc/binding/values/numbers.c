/* The rules for single numbers: which dtype they suggest, and which dtypes they fit. */
#include "binding/values/values.h"

/* Any number, exactly, as CT_I64, CT_U64 or CT_C128. */
typedef union {
    int64_t integer;
    uint64_t natural;
    double parts[2];
} wide_number;

static ct_dtype wide_dtype(ct_dtype dtype) {
    if (dtype == CT_U64) return CT_U64;
    return ct_is_exact(dtype) ? CT_I64 : CT_C128;
}

static ct_dtype dtype_of_numpy_scalar(PyObject *scalar) {
    CT_REF(PyArray_Descr) descr = PyArray_DescrFromScalar(scalar);
    if (descr) return ct_py_numeric_dtype(descr);
    PyErr_Clear();
    return CT_DTYPE_COUNT;
}

/* For a value that is not numpy's. Fractions, decimals and the like count as floats. */
static ct_dtype dtype_of_python_value(PyObject *object) {
    if (PyBool_Check(object)) return CT_BOOL;
    if (PyIndex_Check(object)) return CT_I64;
    if (PyComplex_Check(object)) return CT_C64;
    return PyType_GetSlot(Py_TYPE(object), Py_nb_float) ? CT_F32 : CT_DTYPE_COUNT;
}

static bool note(unsigned *set, ct_dtype dtype) {
    if (dtype == CT_DTYPE_COUNT) return false;
    *set |= 1U << dtype;
    return true;
}

bool ct_py_infer(ct_py_inference *seen, PyObject *object) {
    if (PyFloat_CheckExact(object)) return note(&seen->of_python, CT_F32);
    if (PyLong_CheckExact(object)) return note(&seen->of_python, CT_I64);
    if (PyArray_IsScalar(object, Generic))
        return note(&seen->of_numpy, dtype_of_numpy_scalar(object));
    return note(&seen->of_python, dtype_of_python_value(object));
}

ct_dtype ct_py_inferred(ct_py_inference seen) {
    ct_dtype of_numpy = CT_BOOL, of_python = CT_BOOL;
    for (ct_dtype dtype = 0; dtype < CT_DTYPE_COUNT; dtype++) {
        if (seen.of_numpy >> dtype & 1) of_numpy = ct_promote(of_numpy, dtype);
        if (seen.of_python >> dtype & 1) of_python = dtype;
    }
    if (!seen.of_numpy && !seen.of_python) return CT_F32;
    /* Promotion would make float64 of an int64 beside a float32, or beside a uint64. */
    if (of_python == CT_I64 && (of_numpy == CT_U64 || !ct_is_exact(of_numpy))) return of_numpy;
    if (!ct_is_exact(of_python) && ct_is_integer(of_numpy)) return of_python;
    return ct_promote(of_numpy, of_python);
}

/* The least magnitude that rounds to infinity. */
static double overflow_threshold(ct_dtype dtype) {
    if (dtype == CT_F16) return 65520;
    return dtype == CT_F32 || dtype == CT_C64 ? 0x1.ffffffp127 : INFINITY;
}

static bool overflows(ct_dtype dtype, double value) {
    return fabs(value) >= overflow_threshold(dtype) && !isinf(value);
}

static ct_py_fit fit_of_whole(ct_dtype dtype, bool negative, uint64_t magnitude) {
    if (!ct_is_exact(dtype)) return overflows(dtype, (double)magnitude) ? CT_TOO_LARGE : CT_FITS;
    uint64_t all_ones = dtype == CT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * ct_item_size(dtype));
    bool is_signed = ct_is_signed(dtype);
    uint64_t limit = is_signed ? all_ones / 2 + negative : negative ? 0 : all_ones;
    return magnitude <= limit ? CT_FITS : CT_TOO_LARGE;
}

static ct_py_fit fit_of(ct_dtype dtype, ct_dtype wide, const wide_number *number) {
    if (wide != CT_C128) {
        bool negative = wide == CT_I64 && number->integer < 0;
        return fit_of_whole(dtype, negative, negative ? -number->natural : number->natural);
    }
    double real = number->parts[0], imaginary = number->parts[1];
    if (imaginary != 0 && !ct_is_complex(dtype)) return CT_NOT_REAL;
    if (!ct_is_exact(dtype))
        return overflows(dtype, real) || overflows(dtype, imaginary) ? CT_TOO_LARGE : CT_FITS;
    if (real != trunc(real)) return CT_NOT_WHOLE;
    return fabs(real) < 0x1p64 ? fit_of_whole(dtype, real < 0, (uint64_t)fabs(real)) : CT_TOO_LARGE;
}

ct_py_fit ct_py_check_fit(ct_dtype dtype, const ct_array *items, int64_t *position) {
    enum { CHUNK = 256 };
    ct_dtype wide = wide_dtype(items->dtype);
    wide_number chunk[CHUNK], number = {0};
    for (int64_t done = 0; done < items->length; done += CHUNK) {
        int64_t count = ct_min(CHUNK, items->length - done);
        ct_cast(wide, chunk, items->dtype, ct_array_item(items, done), ct_item_size(items->dtype),
                count);
        for (int64_t i = 0; i < count; i++) {
            ct_move_item(&number, 0, chunk, i, wide == CT_C128 ? 16 : 8);
            ct_py_fit fit = fit_of(dtype, wide, &number);
            if (fit == CT_FITS) continue;
            *position = done + i;
            return fit;
        }
    }
    return CT_FITS;
}

static ct_py_fit store_wide(ct_dtype dtype, void *to, ct_dtype wide, const wide_number *number) {
    ct_py_fit fit = fit_of(dtype, wide, number);
    if (fit == CT_FITS) ct_cast(dtype, to, wide, number, ct_item_size(wide), 1);
    return fit;
}

/* What the exception from a conversion, if there is one, says about the fit. */
static ct_py_fit fit_of_conversion(void) {
    if (!PyErr_Occurred()) return CT_FITS;
    if (!PyErr_ExceptionMatches(PyExc_OverflowError)) return CT_RAISED;
    PyErr_Clear();
    return CT_TOO_LARGE;
}

static ct_py_fit store_inexact(ct_dtype dtype, void *to, PyObject *object) {
    bool is_complex = PyComplex_Check(object);
    wide_number number = {0};
    number.parts[0] = is_complex ? PyComplex_RealAsDouble(object) : PyFloat_AsDouble(object);
    number.parts[1] = is_complex ? PyComplex_ImagAsDouble(object) : 0;
    ct_py_fit fit = fit_of_conversion();
    return fit == CT_FITS ? store_wide(dtype, to, CT_C128, &number) : fit;
}

static ct_py_fit store_integer(ct_dtype dtype, void *to, PyObject *object) {
    CT_REF(PyObject) integer = PyNumber_Index(object);
    if (!integer) return CT_RAISED;
    int overflow = 0;
    wide_number number = {.integer = PyLong_AsLongLongAndOverflow(integer, &overflow)};
    if (!overflow) return store_wide(dtype, to, CT_I64, &number);
    if (!ct_is_exact(dtype)) return store_inexact(dtype, to, integer);
    number.natural = PyLong_AsUnsignedLongLong(integer);
    ct_py_fit fit = fit_of_conversion();
    return fit == CT_FITS ? store_wide(dtype, to, CT_U64, &number) : fit;
}

static ct_py_fit store_numpy_scalar(ct_dtype dtype, void *to, PyObject *scalar) {
    ct_dtype own = dtype_of_numpy_scalar(scalar);
    if (own == CT_DTYPE_COUNT) return CT_NOT_A_NUMBER;
    wide_number item, number;
    PyArray_ScalarAsCtype(scalar, own == dtype ? to : (void *)&item);
    if (own == dtype) return CT_FITS;
    ct_cast(wide_dtype(own), &number, own, &item, ct_item_size(own), 1);
    return store_wide(dtype, to, wide_dtype(own), &number);
}

ct_py_fit ct_py_store_any_real(ct_dtype dtype, void *to, double value) {
    return store_wide(dtype, to, CT_C128, &(wide_number){.parts = {value, 0}});
}

/* A plain int in the usual dtypes, without the general route's casts. */
static bool store_int_quickly(ct_dtype dtype, void *to, PyObject *object) {
    int overflow = 0;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow) return false;
    if (dtype == CT_F32 || dtype == CT_F64)
        return ct_py_store_real(dtype, to, (double)value) == CT_FITS;
    if (dtype != CT_I64 && (dtype != CT_I32 || value != (int32_t)value)) return false;
    ct_set_index_as(dtype, to, 0, value);
    return true;
}

ct_py_fit ct_py_store_number(ct_dtype dtype, void *to, PyObject *object) {
    if (PyFloat_CheckExact(object)) return ct_py_store_real(dtype, to, PyFloat_AsDouble(object));
    if (PyLong_CheckExact(object) && store_int_quickly(dtype, to, object)) return CT_FITS;
    if (PyArray_IsScalar(object, Generic)) return store_numpy_scalar(dtype, to, object);
    ct_dtype own = dtype_of_python_value(object);
    if (own == CT_DTYPE_COUNT) return CT_NOT_A_NUMBER;
    return !ct_is_exact(own) ? store_inexact(dtype, to, object) : store_integer(dtype, to, object);
}

int ct_py_raise_misfit(ct_py_fit fit, const char *where, PyObject *value, ct_dtype dtype) {
    if (fit == CT_RAISED) return -1;
    if (fit == CT_NOT_A_NUMBER) return ct_py_wrong_type(where, "a number", value);
    CT_REF(PyObject) text = PyObject_Str(value);
    PyErr_Clear(); /* Python declines to print an integer of thousands of digits */
    const char *why = fit == CT_TOO_LARGE   ? "it is out of range"
                      : fit == CT_NOT_WHOLE ? "it is not a whole number"
                                            : "it has an imaginary part";
    PyErr_Format(fit == CT_TOO_LARGE ? PyExc_OverflowError : PyExc_ValueError,
                 "%s is %.60V, which does not fit %s: %s", where, text, "a huge number",
                 ct_dtypes[dtype].name, why);
    return -1;
}
