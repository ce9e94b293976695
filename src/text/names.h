/* Column names as people spell them. Two names are alike when they differ only in the case of ASCII
 * letters, or in spaces, `_` and `-`: "Device ID" is like device_id. */
#ifndef TEXT_NAMES_H
#define TEXT_NAMES_H

#include "base/intern.h"
#include "column/type.h"

bool names_is_one_of(struct slice name, const char *const *words, size_t count);

/* Whether it is what people call the time column: time, timestamp, ts and the like. */
bool names_is_time(struct slice name);

/* The field with this name, or else the only one with a name like it, or else -1. */
int names_find_field(const struct type *parent, struct slice name);

/* The same among the keys of a set. */
int names_find_key(const struct intern *set, struct slice name);

/* A name for the column at `position`, counted from 0: `written` with its spaces tidied,
 * `column_3` for a blank, and `name_2` for a repeat in any case. `taken` remembers the names. */
varve_status names_make_unique(struct arena *arena, struct intern *taken, struct slice written,
                               size_t position, const char **out, varve_error *err);

#endif
