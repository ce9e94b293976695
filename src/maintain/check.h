/* Verifies a table against itself, past the cache, and changes nothing.
 *
 * Every snapshot's manifests are read and its files looked for. The files of the current snapshot
 * are read to the last page. */
#ifndef MAINTAIN_CHECK_H
#define MAINTAIN_CHECK_H

#include "scan/view.h"
#include "table/warehouse.h"

/* Problems beyond these are only counted. */
#define CHECK_PROBLEMS_KEPT 100

struct check_problem {
    const char *object;
    const char *text;
};

/* All zero is empty. */
struct check_report {
    uint64_t snapshots;
    uint64_t manifests;
    uint64_t files;
    uint64_t rows;
    uint64_t bytes;
    uint64_t problem_count;
    struct check_problem problems[CHECK_PROBLEMS_KEPT];
    struct arena arena;
};

/* Damage goes into the report, which the caller resets whatever happens. An error means that the
 * check could not be made. */
varve_status check_table(struct warehouse *warehouse, struct table *table,
                         const varve_progress *progress, struct check_report *report,
                         varve_error *err);
void check_report_reset(struct check_report *report);

/* As JSON, for mem_free. */
varve_status check_report_format(const char *name, const struct check_report *report, char **out,
                                 varve_error *err);

/* For this folder. Each fails with the first thing that is wrong. */
varve_status check_data_file(const struct view *view, const struct manifest_entry *entry,
                             varve_error *err);

varve_status check_size(struct store *store, const char *location, int64_t size, varve_error *err);

#endif
