/* Dropping a column leaves its values in the files. */
#ifndef SCAN_DROPPED_H
#define SCAN_DROPPED_H

#include "scan/view.h"

/* Whether a data file has a column or nested field that the view has lost. Reads its footer, unless
 * the table has never lost one. */
varve_status scan_file_has_dropped(const struct view *view, const struct manifest_entry *entry,
                                   bool *found, varve_error *err);

#endif
