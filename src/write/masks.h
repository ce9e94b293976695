/* With mask-replaced, the commit that adds another copy of a row also deletes the copies that dedup
 * would drop, so that other engines see one. Under the merge rule it deletes them all, and adds the
 * merged row. The masks are worked out again for each attempt. */
#ifndef WRITE_MASKS_H
#define WRITE_MASKS_H

#include "table/transaction.h"

/* The summary key of a commit with masks: how many stored rows they hide. */
#define SUMMARY_MASKED_ROWS "varve.masked-rows"

/* Has the commit mask what its new rows replace, if the table asks for that by then. */
varve_status masks_keep(struct transaction *transaction, varve_error *err);

#endif
