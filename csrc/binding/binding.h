/* What a file of the CPython layer needs from the folders below it. Include this before anything
 * else. Each folder uses only those before it: support, values, tensor, sparse, products, features.
 * The files beside this one use any of them. */
#pragma once

#include "binding/support/support.h"
#include "binding/values/values.h"
