/* Windows over series and as-of joins, which need no sort because rows are stored in their order.
 *
 * Both read whole series (read/by_series.h), so a thread carries its own state from batch to batch
 * and holds only the rows that frames still reach. No sum is ever subtracted from: a frame's result
 * depends on the rows in it alone. */
#ifndef SCAN_WINDOW_WINDOW_H
#define SCAN_WINDOW_WINDOW_H

#include "scan/scan.h"
#include "varve/window.h"

/* The request's `columns` are those given out before the windows. `options` gives only the windows
 * and the partition, and need not outlive the call. */
varve_status window_open(const struct scan_request *request, const varve_window_options *options,
                         struct parted_read **out, varve_error *err);

/* The same for the keys, the time and the kind of match. */
varve_status asof_open(const struct scan_request *left, const struct scan_request *right,
                       const varve_asof_options *options, struct parted_read **out,
                       varve_error *err);

/* The same with any rows on the left, of which `options` also names the columns. `rows` is moved:
 * closed whatever happens. */
varve_status asof_open_rows(struct batch_source *rows, const struct scan_request *right,
                            const varve_asof_options *options, struct parted_read **out,
                            varve_error *err);

#endif
