/* Deletes, updates and overwrites rows, each in one commit.
 *
 * The rows are marked together with all their older copies. A file whose rows all go is dropped
 * unread, one that loses few gets a delete file, and any other is rewritten without them, keeping
 * its place in commit order. Updated rows are then added as an append would add them.
 *
 * The commit conflicts if another has meanwhile removed or deleted from one of those files, or
 * added a copy of a row that it removes or writes, or rolled the table back. */
#ifndef WRITE_CHANGE_CHANGE_H
#define WRITE_CHANGE_CHANGE_H

#include "scan/scan.h"
#include "table/table.h"
#include "varve/commit.h"

enum change_kind {
    CHANGE_DELETE,
    CHANGE_UPDATE,
    CHANGE_OVERWRITE,
};

struct assignment {
    const struct field *column; /* Of the view's schema; primitive unless the value is null. */
    struct value value;
};

struct selection {
    struct predicate filter;
    const struct assignment *assignments; /* For an update. */
    size_t assignment_count;
};

struct row_change {
    enum change_kind kind;

    /* Either the rows are selected from the newest state, and again after a conflict. */
    varve_status (*select)(void *context, const struct view *view, struct arena *arena,
                           struct selection *out, varve_error *err);
    void *context;

    /* Or they come from this view, with their addresses, and a conflict is the caller's. With
     * both, they are selected from this view. */
    const struct view *view;

    /* Those rows, as an update leaves them; or the rows that an overwrite adds. Not closed. */
    struct batch_source *rows;
    const struct merging *merging; /* May be NULL; see merge.h. */

    /* If not NULL, the change is refused with VARVE_CONFLICT rather than undo what others did. */
    const struct seen_rows *seen;

    const char *batch_id; /* May be NULL. */
    varve_progress progress;
    const varve_commit_options *commit; /* May be NULL. */
};

struct change_result {
    uint64_t rows; /* Deleted, updated, or written by an overwrite. */
    uint64_t rows_inserted;
    uint64_t rows_differing;
    uint64_t files_dropped;
    uint64_t files_rewritten;
    uint64_t files_read;
    uint64_t rows_decoded;
    int64_t version;
    int64_t snapshot_id; /* 0 if nothing was committed. */
    bool duplicate;
};

/* An update that would give two rows the same dedup key is VARVE_INVALID. */
varve_status write_change(struct table *table, const struct row_change *change,
                          struct change_result *result, varve_error *err);

#endif
