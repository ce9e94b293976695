/* Some messages as cells without types. A message gives all of its rows or none. */
#ifndef STREAM_PARSED_H
#define STREAM_PARSED_H

#include "stream/binding.h"
#include "text/parse/line_sheets.h"

/* All zero is empty. */
struct parsed {
    struct sheets sheets;
    struct sheet *sheet; /* The `line` of each row is the index of its message. */

    const struct source_message *messages;
    size_t count;
    const char **reasons; /* For each message, why it cannot be read; or NULL. */
    struct arena reason_arena;
    bool hit_limit; /* The other messages' columns may be to blame. */

    /* For each row of the last projection with a time column, whether it took its message's time.
     * NULL if none did. */
    bool *is_stamped;
};

void parsed_reset(struct parsed *parsed);

/* Takes on messages, which are borrowed, and of which none is yet refused. */
varve_status parsed_begin(struct parsed *parsed, const struct source_message *messages,
                          size_t count, varve_error *err);

/* Parses those that are not refused, and refuses those that it cannot. `key_tags` is as in
 * struct line_filter. */
varve_status parsed_fill(struct parsed *parsed, const struct binding *binding,
                         const struct intern *key_tags, varve_error *err);

/* Whether numbers and other values get columns of their own, since the types are only guesses. */
bool parsed_sorts_values(const struct binding *binding);

/* Moves the numbers of a member, if it has any, to the member whose name adds NUMBER_SUFFIX. */
varve_status parsed_move_numbers(struct parsed *parsed, struct slice name, varve_error *err);

/* The first reason for a message stands. */
varve_status parsed_refuse(struct parsed *parsed, size_t message, const char *reason,
                           varve_error *err);

/* Makes a sheet of the same rows, whose columns are the values that the binding has for `names`.
 * It borrows `names` and the parsed cells, needs no reset, and lasts until the next fill. */
varve_status parsed_project(struct parsed *parsed, const struct binding *binding,
                            const struct intern *names, const char *time_column, struct sheet *out,
                            varve_error *err);

/* Whether some cell of the column is not null. */
bool column_has_values(const struct cell_column *column);

#endif
