#include "table/commit/manifest_plan.h"

#define TIER_WIDTH 8
#define LAST_TIER 3

static unsigned tier_of(int64_t files)
{
    unsigned tier = 0;

    for (; files >= TIER_WIDTH && tier < LAST_TIER; files /= TIER_WIDTH)
        tier++;
    return tier;
}

bool manifests_hold_deletes(const struct manifest_file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (files[i].holds_deletes && manifest_live_files(&files[i]) != 0)
            return true;
    }
    return false;
}

enum manifest_fate manifest_first_fate(const struct manifest_file *file, bool loses_files)
{
    const int64_t live = manifest_live_files(file);

    if (live == 0)
        return FATE_DROP;
    /* A version 2 list must state the counts that version 1 could leave out. */
    if (live < 0 || file->deleted_files < 0 || file->added_rows < 0 || file->existing_rows < 0 ||
        file->deleted_rows < 0)
        return FATE_REWRITE;
    if (!loses_files)
        return FATE_KEEP;
    /* New files are soon compacted away, and must not drag a large manifest along each time. */
    return tier_of(live) < 2 ? FATE_FOLD : FATE_REWRITE;
}

static bool is_in_tier(const struct manifest_file *file, enum manifest_fate fate,
                       struct manifest_kind kind, unsigned tier)
{
    return fate == FATE_KEEP && manifest_is_of(file, kind) &&
           tier_of(manifest_live_files(file)) == tier;
}

void manifests_fold_tiers(const struct manifest_file *files, size_t count,
                          struct manifest_kind kind, size_t added, enum manifest_fate *fates)
{
    int64_t own = (int64_t)added;

    for (size_t i = 0; i < count; i++) {
        if (fates[i] == FATE_FOLD && manifest_is_of(&files[i], kind))
            own += manifest_live_files(&files[i]);
    }
    for (unsigned tier = 0; own && tier < LAST_TIER; tier++) {
        size_t members = tier_of(own) == tier;

        for (size_t i = 0; i < count; i++)
            members += is_in_tier(&files[i], fates[i], kind, tier);
        for (size_t i = 0; members >= TIER_WIDTH && i < count; i++) {
            if (is_in_tier(&files[i], fates[i], kind, tier)) {
                fates[i] = FATE_FOLD;
                own += manifest_live_files(&files[i]);
            }
        }
    }
}
