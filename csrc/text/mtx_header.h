/* The banner and the size line of a Matrix Market file. */
#pragma once

#include "base/dtype.h"
#include "base/status.h"

typedef enum { CT_GENERAL, CT_SYMMETRIC, CT_SKEW_SYMMETRIC, CT_HERMITIAN } ct_symmetry;

typedef struct {
    int64_t banner_line, size_line; /* 0 until they have been read */
    int ndim;                       /* 1 for a vector */
    bool dense, pattern;
    ct_dtype dtype;
    ct_symmetry symmetry;
    int64_t shape[2]; /* a vector is one column */
    int64_t entries;  /* the lines of data that should follow */
} ct_mtx_header;

/* Reads one more line of the header, and moves `*at` past it. */
ct_status ct_mtx_header_line(ct_mtx_header *header, const char **at, int64_t line, ct_error *error);
