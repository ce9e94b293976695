/* The live files of a view, sorted into partitions. */
#ifndef MAINTAIN_PARTITIONS_H
#define MAINTAIN_PARTITIONS_H

#include "scan/aggregate/buckets.h"
#include "scan/view.h"

struct partition {
    int32_t spec_id;
    const struct manifest_entry **files; /* In commit order: by sequence number, then by path. */
    size_t file_count;
    uint64_t hash; /* Of the partition's values; the same in every process. */

    /* The times that its rows may have: its chunk, or where it has none, its files' bounds. */
    struct time_range times;
};

/* Borrows from the view. All zero is empty. */
struct partitions {
    struct partition *items;
    size_t count;
    struct arena arena;
};

varve_status partitions_list(const struct view *view, struct partitions *out, varve_error *err);
void partitions_reset(struct partitions *partitions);

/* The newest time in the table, capped by the clock: one reading dated 2099 must not make every
 * partition cold. INT64_MIN in a plain table. */
int64_t newest_data_us(const struct view *view);

/* Work on partitions can be shared out between workers that do not talk to each other. */
struct shard {
    uint32_t index;
    uint32_t count; /* 0: one worker does it all. */
};

static inline bool shard_owns(struct shard shard, const struct partition *partition)
{
    return shard.count == 0 || partition->hash % shard.count == shard.index;
}

#endif
