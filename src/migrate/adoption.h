/* The steps of adopting an Iceberg table. Private to this folder. */
#ifndef MIGRATE_ADOPTION_H
#define MIGRATE_ADOPTION_H

#include "migrate/staging.h"
#include "scan/view.h"

/* Reads the metadata file `location`, or the newest of the table in that folder. */
varve_status iceberg_source_load(struct store *store, const char *location, struct metadata **out,
                                 varve_error *err);

/* What adoption commits. It must stay where it is, and all zero is empty. */
struct adoption_plan {
    struct arena arena;
    struct table_design design;
    struct update *updates;
    size_t count;
    size_t capacity;
    struct snapshot ordered;
};

void adoption_plan_reset(struct adoption_plan *plan);

/* A view of the table as the plan so far would leave it. */
varve_status plan_preview(const struct adoption_plan *plan, const struct destination *to,
                          const struct metadata *base, struct view *out, varve_error *err);

/* Adds a name mapping, if the table has none and one of its files needs it. */
varve_status plan_name_mapping(struct adoption_plan *plan, const struct view *plain,
                               varve_error *err);

/* Adds the contract, its partition spec and its sort order. The schema stays as it is. */
varve_status plan_contract(struct adoption_plan *plan, const struct metadata *base,
                           const varve_adopt_options *options, int64_t now_us, varve_error *err);

bool plan_has_chosen_dedup(const varve_adopt_options *options);

/* Adds the features that the table's history calls for, such as delete files. */
varve_status plan_features(struct adoption_plan *plan, const struct view *adopted,
                           varve_error *err);

/* Format version 1 has no sequence numbers, so nothing says which copy of a row is the later. This
 * adds a snapshot of the same files, numbered in the order of the snapshots that added them. */
varve_status plan_commit_order(struct adoption_plan *plan, const struct view *adopted,
                               struct staging *staging, varve_error *err);

struct census {
    uint64_t rows;
    uint64_t expired; /* In chunks that retention would drop now. */
};

/* Reads the time of every row of a view that has no contract yet, and fails if `contract` cannot
 * hold for them. */
varve_status census_take(const struct view *plain, const struct contract *contract,
                         const varve_progress *progress, struct census *out, varve_error *err);

/* The rows that a query would see. */
varve_status census_count_visible(const struct view *adopted, const varve_progress *progress,
                                  uint64_t *out, varve_error *err);

#endif
