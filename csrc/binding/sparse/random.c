/* ctensor.random. */
#include "binding/binding.h"

#include "formats/validate.h"
#include "ops/random.h"

/* Nanoseconds for each entry, in the units of base/threads.h. */
enum { WORK_PER_ENTRY = 32 };

/* A Python int that stands for `seed`: itself, the system's entropy or a Generator's next draw. */
static PyObject *seed_number(PyObject *seed) {
    if (PyIndex_Check(seed)) return PyNumber_Index(seed);
    if (seed == Py_None) {
        CT_REF(PyObject) secrets = PyImport_ImportModule("secrets");
        return secrets ? PyObject_CallMethod(secrets, "randbits", "i", 64) : NULL;
    }
    if (PyObject_HasAttrString(seed, "bit_generator")) {
        CT_REF(PyObject) draw = PyObject_CallMethod(seed, "integers", "L", (long long)INT64_MAX);
        return draw ? PyNumber_Index(draw) : NULL;
    }
    ct_py_wrong_type("seed", "an integer, a numpy Generator or None", seed);
    return NULL;
}

static int read_seed(PyObject *seed, uint64_t *out) {
    CT_REF(PyObject) number = seed_number(seed);
    if (!number) return -1;
    *out = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred()) return 0;
    PyErr_Clear();
    PyErr_Format(PyExc_ValueError, "seed must be from 0 to 2**64 - 1, not %R", number);
    return -1;
}

static int read_density(PyObject *density, double *out) {
    *out = PyFloat_AsDouble(density);
    if (PyErr_Occurred()) {
        if (!PyErr_ExceptionMatches(PyExc_TypeError)) return -1;
        PyErr_Clear();
        return ct_py_wrong_type("density", "a number from 0 to 1", density);
    }
    if (*out >= 0 && *out <= 1) return 0;
    PyErr_Format(PyExc_ValueError, "density must be from 0 to 1, not %R", density);
    return -1;
}

/* Checks that the format can have the shape, and fills in the block. */
static int read_layout(PyObject *block_shape, ct_random_spec *spec) {
    if (spec->ndim == 0) {
        PyErr_SetString(PyExc_ValueError, "shape must have at least one axis, not ()");
        return -1;
    }
    if (spec->format != CT_COO && spec->ndim != 2) {
        PyErr_Format(PyExc_ValueError,
                     "format '%s' needs a shape of two axes, not %s; format='coo' takes any",
                     ct_format_names[spec->format], ct_format_shape(spec->ndim, spec->shape).text);
        return -1;
    }
    if (block_shape == Py_None) return 0;
    if (spec->format != CT_BSR) {
        PyErr_Format(PyExc_ValueError, "block_shape goes with format='block_sparse', not '%s'",
                     ct_format_names[spec->format]);
        return -1;
    }
    ct_py_shape block;
    if (!ct_py_shape_converter(block_shape, &block)) return -1;
    if (block.ndim != 2) {
        PyErr_Format(PyExc_ValueError, "block_shape must have two sides, not %R", block_shape);
        return -1;
    }
    memcpy(spec->block, block.sides, sizeof spec->block);
    ct_error error;
    return ct_py_check(ct_check_block_shape(spec->shape, spec->block, &error), &error);
}

static PyObject *random_tensor(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *keywords[] = {"shape", "density", "format", "dtype", "seed", "block_shape", NULL};
    ct_py_shape shape;
    ct_random_spec spec = {.format = CT_CSR, .dtype = CT_F32, .block = {1, 1}};
    PyObject *density, *seed = Py_None, *block_shape = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O&O|$O&O&OO:random", keywords,
                                     ct_py_shape_converter, &shape, &density,
                                     ct_py_format_converter, &spec.format, ct_py_dtype_converter,
                                     &spec.dtype, &seed, &block_shape))
        return NULL;
    spec.ndim = shape.ndim;
    spec.shape = shape.sides;
    if (read_density(density, &spec.density) < 0 || read_layout(block_shape, &spec) < 0 ||
        read_seed(seed, &spec.seed) < 0)
        return NULL;

    double entries = spec.density * (double)ct_shape_size(spec.ndim, spec.shape);
    int64_t lines = spec.format == CT_COO ? 0 : spec.shape[spec.format == CT_CSC];
    int64_t work = entries < 1e9 ? ct_add_sat((int64_t)entries * WORK_PER_ENTRY, lines) : INT64_MAX;
    CT_SCOPED(ct_sparse) result = {0};
    ct_error error;
    if (CT_RUN(work, ct_sparse_random(&result, &spec, &error), &error) < 0) return NULL;
    return ct_py_sparse_wrap(ct_py_module_state(module), &result, NULL);
}

static PyMethodDef functions[] = {
    {"random", CT_METHOD(random_tensor), CT_KEYWORDS,
     "random($module, /, shape, density, *, format='csr', dtype='float32', seed=None,"
     " block_shape=None)\n--\n\n"
     "A SparseTensor with round(density * size) entries at uniformly random positions.\n\n"
     "No value is zero: floats, and both parts of a complex number, are uniform on (0, 1],\n"
     "integers on 1 to 100, and bools are True. `seed` is an integer, a numpy Generator or None.\n"
     "A seed gives the same tensor on every machine, and the same positions whatever the format\n"
     "and dtype. Format 'coo' takes any rank; 'block_sparse' draws whole blocks of `block_shape`."},
    {0},
};

const ct_py_part ct_py_random_part = {.functions = functions};
