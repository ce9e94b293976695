#include "column/place.h"

#include <inttypes.h>
#include <stdio.h>

#include "column/grow.h"

#define NO_ROW SIZE_MAX

/* The first row of `parent` that holds a row of its child, or NO_ROW. */
static size_t parent_row(const struct vector *parent, size_t row)
{
    if (parent->layout == VECTOR_RUNS)
        return row ? VECTOR_DATA(uint32_t, parent)[row - 1] : 0;
    if (parent->layout == VECTOR_DICTIONARY) {
        for (size_t i = 0; i < parent->length; i++) {
            if (VECTOR_DATA(uint32_t, parent)[i] == row)
                return i;
        }
        return NO_ROW;
    }
    if (parent->type->kind == TYPE_STRUCT)
        return row;

    const uint32_t *ends = vector_offsets(parent) + 1;
    size_t first = 0;
    for (size_t count = parent->length; count > 1; count -= count / 2)
        first += ends[first + count / 2 - 1] <= row ? count / 2 : 0;
    return first;
}

bool place_hides(const struct place *place, size_t row)
{
    return vector_is_null(place->vector, row) || place_parent_hides(place, row);
}

bool place_parent_hides(const struct place *place, size_t row)
{
    /* Other rows may share the value of an encoded parent, so one null above it proves nothing. */
    return place->parent && place->parent->vector->layout == VECTOR_FLAT &&
           place_hides(place->parent, parent_row(place->parent->vector, row));
}

static void write_path(const struct place *place, char *path, size_t size)
{
    if (place->parent)
        write_path(place->parent, path, size);

    const size_t used = strlen(path);
    if (place->name)
        snprintf(path + used, size - used, "%s%s", used ? "." : "", place->name);
}

varve_status place_name_column(const struct place *place, varve_status code, varve_error *err)
{
    return place_name_row(place, NO_ROW, code, err);
}

varve_status place_name_row(const struct place *place, size_t row, varve_status code,
                            varve_error *err)
{
    char path[256] = "";

    write_path(place, path, sizeof path);
    for (; place->parent && row != NO_ROW; place = place->parent)
        row = parent_row(place->parent->vector, row);
    if (*path && row != NO_ROW)
        error_prefix(err, "column \"%s\", row %" PRIu64, path, place->first_row + row + 1);
    else if (*path)
        error_prefix(err, "column \"%s\"", path);
    return code;
}
