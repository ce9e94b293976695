/* Lists of properties written in place: PROPERTIES({"a", "1"}, {"b", "2"}) is two arguments, the
 * array and its length. */
#ifndef SUPPORT_PROPERTIES_H
#define SUPPORT_PROPERTIES_H

#include "base/mem.h"
#include "varve/common.h"

#define PROPERTIES(...) \
    (const varve_property[]){__VA_ARGS__}, COUNT_OF(((const varve_property[]){__VA_ARGS__}))

#endif
