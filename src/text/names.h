/* Column names as people spell them. Two names are alike when they differ only in the case of ASCII
 * letters, or in spaces, `_` and `-` that neither part two digits nor make a number negative:
 * "Device ID" is like device_id, but t_1_12 is not like t_11_2. */
#ifndef TEXT_NAMES_H
#define TEXT_NAMES_H

#include "base/intern.h"
#include "column/type.h"

bool names_alike(struct slice a, struct slice b);
bool names_is_one_of(struct slice name, const char *const *words, size_t count);

/* Whether it is what people call the time column: time, timestamp, ts and the like. */
bool names_is_time(struct slice name);

/* The field with this name, or else its twin, or else the only one with a name like it, or else
 * -1. */
int names_find_field(const struct type *parent, struct slice name);

/* A table cannot have both P and p, so names_make_unique calls the second p_2. That is the twin of
 * the name p. -1 if there is none. */
int names_find_twin(const struct type *parent, struct slice name);

/* The names of the fields, with each twin as the name that it stands for. */
varve_status names_as_written(struct arena *arena, const struct type *parent, const char ***out,
                              varve_error *err);

/* The key with this name, or else the only one with a name like it, or else -1. */
int names_find_key(const struct intern *set, struct slice name);

/* Names for some columns: as written with their spaces tidied, `column_3` for a blank, and `name_2`
 * for a repeat, in any case if `folds_case`. A name that needs no change is never given to another
 * column, and the first to have it keeps it. */
varve_status names_make_unique(struct arena *arena, const struct slice *written, size_t count,
                               bool folds_case, const char ***out, varve_error *err);

#endif
