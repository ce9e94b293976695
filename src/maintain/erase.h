/* Removing deleted rows from the store at once, and naming whatever still may have them.
 *
 * It is maintenance that waits for nothing: deletes are folded in, manifests lose the entries of
 * removed files, every snapshot that nothing holds expires, and what they reached is deleted. The
 * verdict does not rest on those steps. It comes from the table and a listing of its folder. */
#ifndef MAINTAIN_ERASE_H
#define MAINTAIN_ERASE_H

#include "maintain/maintain.h"

#define ERASE_MOST_HOLDERS 100

struct holder {
    const char *table;
    const char *kind; /* tag, branch, consumer, snapshot, rollup or file */
    const char *name;
    const char *reason;
};

/* All zero is empty. */
struct erase_report {
    struct maintain_report counts;
    struct holder holders[ERASE_MOST_HOLDERS];
    uint64_t holder_count; /* May be more than are listed. */
    struct arena arena;
};

/* Also erases in the table's rollups. It is safe to kill, and to repeat. */
varve_status erase_table(struct warehouse *warehouse, struct table *table,
                         const varve_progress *progress, struct erase_report *report,
                         varve_error *err);

/* As JSON, for mem_free. */
varve_status erase_report_format(const char *name, const struct erase_report *report, char **out,
                                 varve_error *err);

#endif
