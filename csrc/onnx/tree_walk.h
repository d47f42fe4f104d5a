/* Walking many rows down many trees at once, with no branch that depends on the data. */
#pragma once

#include "onnx/tree_nodes.h"

/* Moves each of `places`, which is `rows` by `trees`, down to its leaf. `keys` holds the rows one
 * after another. Neither has more than INT32_MAX items. */
void ct_tree_walk(ct_tree_place *places, const ct_tree_nodes *nodes, const int64_t *keys,
                  int64_t rows, int64_t trees);
