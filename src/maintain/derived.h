/* The objects that are derived from a table's rows and metadata: the last values, the head, and
 * the last-value index of Timelake in a table that is shared with it.
 *
 * Ours have fixed names and are replaced in place, outside any commit. So no snapshot refers to
 * them, they never expire, and losing one costs only time. */
#ifndef MAINTAIN_DERIVED_H
#define MAINTAIN_DERIVED_H

#include "scan/view.h"
#include "table/table.h"

/* For expiry and cleanup. */

/* The one derived object that a snapshot can refer to, Timelake's index; or NULL. Several
 * snapshots may share one. */
const char *derived_object_of(const struct snapshot *snapshot);

/* Whether a path below the table's folder is that of such an index, which is an orphan if no
 * snapshot refers to it. The objects with fixed names never are. */
bool derived_path_is_of_snapshot(const char *path);

/* For maintenance. */

enum refresh_need {
    REFRESH_HURRIED, /* Only if they have fallen very far behind. */
    REFRESH_ROUTINE, /* If reading the files that they do not cover has become dear. */
    REFRESH_FULL,    /* If they are behind at all. */
};

/* Stores the last values anew. `rewritten_rows` is 0, or what compaction is about to rewrite; they
 * are then stored only if that would bury a few uncovered rows among many. */
varve_status derived_refresh_last_values(struct table *table, enum refresh_need need,
                                         uint64_t rewritten_rows, varve_error *err);

/* Brings the head up to the handle's version; call it after the last commit of a series. On a disk
 * a `routine` call writes it only after new last values. */
varve_status derived_refresh_head(struct table *table, bool routine, varve_error *err);

/* Sets `out` to the view's last values in their stored form, or empties it if they take more than
 * `room_bytes`. `fitted_before` spares a request to learn their size. */
varve_status last_values_for_head(const struct view *view, size_t room_bytes, bool fitted_before,
                                  struct buf *out, varve_error *err);

/* For checks. */

typedef varve_status (*derived_finding)(void *context, const char *location, const char *problem,
                                        varve_error *err);

/* Reports each derived object that is damaged or disagrees with the files of `view`, which must
 * have the table's own dedup. One that is missing or out of date is no finding. */
varve_status derived_verify(const struct view *view, derived_finding report, void *context,
                            varve_error *err);

#endif
