/* The members of SparseTensor that Dask expects of a chunk. The readers' part lists them. */
#pragma once

#include "binding/binding.h"

extern PyMethodDef ct_py_chunk_methods[];
extern PyGetSetDef ct_py_chunk_attributes[];
