/* Keeping a table exact for other engines. The commit that adds another copy of a row also deletes
 * the copies that dedup would drop. Under the merge rule it deletes them all, and adds the merged
 * row. It does the same for files that came in without masks; see table/exactness.h.
 *
 * The masks are worked out again for each attempt. They also settle the order of writes that
 * overlap: whatever their ingest times, the one that commits later is the later. */
#ifndef WRITE_MASKS_H
#define WRITE_MASKS_H

#include "scan/view.h"
#include "table/commit/transaction.h"

struct resends;

/* The summary key of a commit with masks: how many stored rows they hide. */
#define SUMMARY_MASKED_ROWS "varve.masked-rows"

/* What a commit knows of its new rows. All zero knows nothing. */
struct masking {
    bool rows_are_stamped;         /* They have the commit's ingest time, and none of their own. */
    bool rows_are_alone;           /* The commit makes sure that they have no copies. */
    const struct resends *resends; /* May be NULL. */

    bool stamp_is_low; /* Set by masks_lower_stamp. */

    /* Set by the commit. */
    uint64_t rows_repeated;   /* New rows that lost to a copy in another new file. */
    uint64_t rows_differing;  /* Those of them with other values; see write/differing.h. */
    uint64_t rows_superseded; /* New rows that met a copy which the table had. */
    bool resends_were_written;
};

/* Whether the table takes delete files. Timelake refuses one that has any. */
varve_status masks_are_wanted(struct transaction *transaction, const struct table_state *base,
                              bool *wanted, varve_error *err);

/* Before any row is stamped. Where a wrong clock has left the table's ingest times far ahead, and
 * masks can keep the order, has the transaction go by the clock. Otherwise the corrections that
 * other engines stamp by their own clocks would lose until that time has come. */
varve_status masks_lower_stamp(struct transaction *transaction, struct masking *masking,
                               varve_error *err);

/* Has the commit add masks, if the table wants them by then. Borrows `masking`. */
varve_status masks_keep(struct transaction *transaction, struct masking *masking, varve_error *err);

/* For a commit that replaces files with others of the same rows, as `view` showed them. Any change
 * to their deletes is a conflict, unless it is by masks: those are then made for the new files.
 * Without that, a stream of corrections would starve compaction. Borrows `view`. */
varve_status masks_follow_rows(struct transaction *transaction, const struct view *view,
                               varve_error *err);

/* Commits the masks that the table lacks, if any. */
varve_status masks_catch_up(struct table *table, varve_error *err);

#endif
