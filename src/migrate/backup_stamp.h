/* What a backup remembers of how it was made, in a property, and what follows from that. Nothing
 * here does I/O. docs/format.md has the text. */
#ifndef MIGRATE_BACKUP_STAMP_H
#define MIGRATE_BACKUP_STAMP_H

#include "base/json_reader.h"
#include "table/commit/transaction.h"

#define PROPERTY_BACKUP "varve.backup"
#define BACKUP_STAMP_SIZE 64

/* A source that can be written to keeps a receipt for each place: the digests of the last states
 * that it gave. Long after the snapshots have expired, that shows whether a backup is of its own
 * past, or of a future that it lost by being put back from an older copy. */
#define PROPERTY_RECEIPT_PREFIX "varve.backup."

struct backup_stamp {
    uint64_t digest;  /* Of the table or view as it was copied. */
    uint64_t receipt; /* The number in the name of the source's; 0 if it has none. */
};

/* NULL or other text gives zeros. */
struct backup_stamp backup_stamp_parse(const char *text);
void backup_stamp_format(struct backup_stamp stamp, char out[BACKUP_STAMP_SIZE]);

static inline struct backup_stamp backup_stamp_of(const struct metadata *metadata)
{
    return backup_stamp_parse(properties_get(&metadata->properties, PROPERTY_BACKUP));
}

/* Both are the same for an original and its backup, and change with each commit that matters. */
uint64_t backup_digest_table(const struct metadata *metadata);
varve_status backup_digest_view(const json_t *root, uint64_t *out, varve_error *err);

/* For a hook: adds to a receipt the state that is given, and the one that it is to follow. */
struct backup_receipt {
    uint64_t number;
    uint64_t given;
    uint64_t follows;
};

varve_status backup_receipt_add(void *receipt, struct transaction *transaction,
                                const struct table_state *base, varve_error *err);

/* What would be lost if `source` took the place of `target`; NULL if nothing would. */
const char *backup_find_loss(const struct metadata *source, const struct metadata *target);

#endif
