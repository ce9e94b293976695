/* Which objects a table's snapshots reach, and the guards that every deletion goes through. */
#ifndef MAINTAIN_REACH_H
#define MAINTAIN_REACH_H

#include "maintain/attached.h"
#include "table/table.h"

/* Adds the manifest lists, manifests, live files and attached objects of the snapshots to
 * `locations`, as metadata spells them. A manifest that is in the set already is not read again.
 * With `skip_damaged`, a list or manifest that is missing or corrupt is passed over. */
varve_status reach_snapshots(const struct table_state *state,
                             const struct snapshot *const *snapshots, size_t count,
                             bool skip_damaged, struct intern *locations, varve_error *err);

/* False under gc.enabled=false. */
bool reach_may_delete(const struct table_state *state);

/* The table's folder with links followed, for mem_free. Fails if the metadata speaks of another
 * folder, as that of a copy does: what it does not reach may be live in the original. */
varve_status reach_own_folder(struct table *table, const struct table_state *state, char **out,
                              varve_error *err);

/* Objects, compared however their locations are spelled. All zero is empty. */
struct object_set {
    struct intern keys;
};

varve_status object_set_add(struct object_set *set, const char *location, varve_error *err);

/* Adds all that the state needs. Fails if any part of it cannot be read. */
varve_status object_set_add_kept(struct object_set *set, const struct table_state *state,
                                 varve_error *err);
varve_status object_set_has(const struct object_set *set, const char *location, bool *found,
                            varve_error *err);
void object_set_reset(struct object_set *set);

/* Whether a file's name is one that Varve gives, and so belongs to one file only. */
bool reach_name_is_unique(const char *name);

/* Whether a path below a table's folder is that of a data file, manifest, manifest list or
 * attached object as Varve names them, and the file was not there before the table. */
bool reach_name_proves_ours(const struct metadata *metadata, const char *path, int64_t modified_us);

#endif
