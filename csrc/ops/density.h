/* Counting the entries of a tensor on a coarse grid, for pictures of it. */
#pragma once

#include "formats/sparse.h"

/* The sides of the picture of `a`: its last two axes, or one row for a vector. */
void ct_picture_shape(const ct_sparse *a, int64_t sides[2]);

/* Adds to `counts`, a row-major grid whose cells cover step[0] x step[1] elements of the picture,
 * how many entries that are not zero lie in each cell. Leading axes are summed over. Duplicates
 * count once in a tensor that is small enough for that to show, and one by one in a large one. */
ct_status ct_sparse_bin(int64_t *counts, const ct_sparse *a, const int64_t step[2],
                        ct_error *error);
