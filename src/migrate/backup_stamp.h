/* What a backup remembers of how it was made, in a property, and what follows from that. Nothing
 * here does I/O. docs/format.md has the text. */
#ifndef MIGRATE_BACKUP_STAMP_H
#define MIGRATE_BACKUP_STAMP_H

#include "base/json_reader.h"
#include "iceberg/metadata/metadata.h"

#define PROPERTY_BACKUP "varve.backup"
#define BACKUP_STAMP_SIZE 96

struct backup_stamp {
    uint64_t digest;         /* Of the table or view as it was copied. */
    uint64_t warehouse;      /* The hash of the source's location. */
    int64_t sequence_number; /* The table's last one then. */
    int64_t restored_at;     /* That number in the source's own stamp. */
};

/* NULL or other text gives a digest of 0, and numbers of -1. */
struct backup_stamp backup_stamp_parse(const char *text);
void backup_stamp_format(const struct backup_stamp *stamp, char out[BACKUP_STAMP_SIZE]);

static inline struct backup_stamp backup_stamp_of(const struct metadata *metadata)
{
    return backup_stamp_parse(properties_get(&metadata->properties, PROPERTY_BACKUP));
}

/* Both are the same for an original and its backup, and change with each commit that matters. */
uint64_t backup_digest_table(const struct metadata *metadata);
varve_status backup_digest_view(const json_t *root, uint64_t *out, varve_error *err);

/* What would be lost if `source` took the place of `target`; NULL if nothing would. */
const char *backup_find_loss(const struct metadata *source, const struct metadata *target);

#endif
