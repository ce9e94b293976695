/* Brings the backup of one table up to date. */
#include "base/mem.h"
#include "maintain/check.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"
#include "migrate/backup.h"
#include "migrate/backup_stamp.h"
#include "migrate/mirror.h"
#include "migrate/rehome.h"
#include "table/commit/batch_files.h"

varve_status backup_pair_load(const struct backup *backup, const char *name,
                              struct backup_pair *pair, varve_error *err)
{
    varve_status rc = warehouse_open_table(backup->to->warehouse, name, &pair->target, err);

    pair->name = name;
    if (rc == VARVE_OK)
        rc =
            table_current_version(pair->target, TABLE_AGE_FRESH, &pair->state, &pair->version, err);
    if (rc == VARVE_OK)
        rc = table_state_check_writable(pair->state, err);
    if (rc == VARVE_NOT_FOUND && !pair->state) {
        table_release(pair->target);
        pair->target = NULL;
    } else if (rc != VARVE_OK) {
        error_prefix(err, "the table that is there is of no use, so move it away");
        return rc;
    }
    TRY(warehouse_open_table(backup->from, name, &pair->source_table, err));
    return table_current(pair->source_table, TABLE_AGE_FRESH, &pair->source, err);
}

void backup_pair_reset(struct backup_pair *pair)
{
    table_state_release(pair->source);
    table_release(pair->source_table);
    table_state_release(pair->state);
    table_version_reset(&pair->version);
    table_release(pair->target);
    *pair = (struct backup_pair){0};
}

varve_status backup_refuse(const char *loss, varve_error *err)
{
    return error_set(err, VARVE_EXISTS, "what is there %s; move it away, or give --replace", loss);
}

/* All that a version needs but its transaction files, which only spare work. */
static varve_status find_reached(const struct table_state *state, struct intern *out,
                                 varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    struct intern all = {0};
    varve_status rc;

    TRY_DONE(
        reach_snapshots(state, metadata->snapshots, metadata->snapshot_count, false, &all, err));
    TRY_DONE(attached_batch_files(state, &all, err));
    for (uint32_t i = 0; i < all.count; i++) {
        if (!strstr(locations_get(&all, i), "/metadata/transactions/"))
            TRY_DONE(locations_add(out, locations_get(&all, i), err));
    }
done:
    intern_reset(&all);
    return rc;
}

static varve_status survey(const struct backup_pair *pair, struct staging *staging, bool *is_whole,
                           varve_error *err)
{
    struct mirror *mirror = staging->mirror;
    const varve_status rc =
        pair->target ? find_reached(pair->state, &mirror->reached, err) : VARVE_NOT_FOUND;

    if (rc != VARVE_OK && rc != VARVE_NOT_FOUND && rc != VARVE_CORRUPT)
        return rc;
    if (pair->target)
        mirror->current = pair->state->metadata;
    else
        TRY(staging_check_alone(staging, err));
    TRY(mirror_survey(mirror, staging, is_whole, err));
    *is_whole &= rc == VARVE_OK;
    return VARVE_OK;
}

/* The receipt comes first, and holds whether or not the commit follows. */
static varve_status add_stamp(const struct backup *backup, const struct backup_pair *pair,
                              const struct metadata *copied, struct metadata **out,
                              varve_error *err)
{
    const struct metadata *source = pair->source->metadata;
    const uint64_t digest = backup_digest_table(source);
    struct backup_receipt receipt = {backup->to_hash, digest, digest};
    char text[BACKUP_STAMP_SIZE];
    const struct update update = {UPDATE_SET_PROPERTY, .property = {PROPERTY_BACKUP, text}};

    if (pair->target && !backup_find_loss(source, pair->state->metadata)) {
        const struct backup_stamp old = backup_stamp_of(pair->state->metadata);

        receipt.number = old.receipt ? old.receipt : receipt.number;
        receipt.follows = backup_digest_table(pair->state->metadata);
    }

    const varve_status rc =
        transaction_commit_hook(pair->source_table, backup_receipt_add, &receipt, err);
    if (rc == VARVE_NO_MEMORY)
        return rc;
    status_ignore(upkeep_finish_change(pair->source_table, "note the backup of", rc, NULL));
    backup_stamp_format((struct backup_stamp){digest, rc == VARVE_OK ? receipt.number : 0}, text);
    return metadata_apply(copied, &(struct change){.updates = &update, .update_count = 1}, NULL,
                          out, err);
}

/* Where two files differ, the source's replaces the other, so it had better be the sound one. */
static varve_status check_source(const struct backup *backup, const struct backup_pair *pair,
                                 varve_error *err)
{
    struct check_report *report;

    TRY(MEM_NEW(report, 1, err));

    varve_status rc =
        check_table(backup->from, pair->source_table, &backup->options->progress, report, err);
    for (size_t i = 0; i < MIN(report->problem_count, CHECK_PROBLEMS_KEPT) && rc == VARVE_OK; i++) {
        const struct check_problem *problem = &report->problems[i];

        if (strstr(problem->object, ".parquet"))
            rc = error_set(err, VARVE_CORRUPT, "the source is damaged: %s: %s", problem->object,
                           problem->text);
    }
    check_report_reset(report);
    mem_free(report);
    return rc;
}

/* The mirror knows only Parquet's checksums. */
static varve_status check_batch_files(const struct backup_pair *pair, struct staging *staging,
                                      varve_error *err)
{
    const char *known =
        staging->mirror->builds_on_current
            ? properties_get(&pair->state->metadata->properties, PROPERTY_BATCH_FILES)
            : NULL;
    struct batch_files files;
    struct buf entries = {0};
    varve_status rc = batch_files_list(&staging->arena, pair->source->metadata, &files, err);

    for (size_t i = 0; rc == VARVE_OK && i < files.count; i++) {
        buf_clear(&entries);
        if (!known || !strstr(known, files.items[i].uuid))
            rc = batch_file_read(pair->source, &files.items[i], &entries, err);
    }
    buf_reset(&entries);
    return rc;
}

/* Reads every manifest back from the store, and lists what the old version alone has reached. */
static varve_status read_back(const struct staging *staging, struct metadata *metadata,
                              struct intern *let_go, varve_error *err)
{
    const struct intern *before = &staging->mirror->reached;
    struct table_state *state = NULL;
    struct intern reached = {0};
    struct memo *memo = NULL;
    varve_status rc;

    TRY_DONE(memo_new(&memo, err));
    TRY_DONE(table_state_new(staging->to->runtime, staging->to->store, memo,
                             &(struct table_version){metadata}, &state, err));
    TRY_DONE(find_reached(state, &reached, err));
    for (uint32_t i = 0; i < before->count; i++) {
        if (!intern_find(&reached, intern_key(before, i), NULL))
            TRY_DONE(locations_add(let_go, locations_get(before, i), err));
    }
done:
    intern_reset(&reached);
    table_state_release(state);
    memo_release(memo);
    return rc;
}

static varve_status publish(const struct backup *backup, const struct backup_pair *pair,
                            struct staging *staging, struct intern *let_go, varve_error *err)
{
    const struct table_state *source = pair->source;
    struct metadata *copied = NULL;
    struct metadata *stamped = NULL;
    varve_status rc;

    if (pair->target && !staging->mirror->builds_on_current)
        TRY(check_source(backup, pair, err));
    TRY(check_batch_files(pair, staging, err));
    TRY_DONE(metadata_copy_files(source->metadata, source->store, staging, &copied, err));
    TRY_DONE(add_stamp(backup, pair, copied, &stamped, err));
    TRY_DONE(mirror_sync(staging, err));
    TRY_DONE(read_back(staging, stamped, let_go, err));
    rc = staging_enrol(staging, pair->target ? &pair->version : NULL, stamped, err);
    if (rc == VARVE_EXISTS)
        rc = error_recode(err, VARVE_CONFLICT);
    if (pair->target)
        table_mark_outdated(pair->target);
done:
    metadata_release(stamped);
    metadata_release(copied);
    return rc;
}

/* The steps of maintenance that make no snapshot. */
static varve_status tidy(const struct backup *backup, const char *name, const struct intern *let_go,
                         varve_error *err)
{
    const struct maintain_options options = {.progress = backup->options->progress};
    struct maintain_report report = {0};
    struct table_state *state = NULL;
    struct table *table;
    varve_status rc;

    TRY(warehouse_open_table(backup->to->warehouse, name, &table, err));
    TRY_DONE(table_current(table, TABLE_AGE_FRESH, &state, err));
    if (let_go->count && reach_may_delete(state))
        TRY_DONE(expired_list_propose(state, let_go, err));
    TRY_DONE(maintain_delta_log(table, &options, &report, err));
    TRY_DONE(maintain_cleanup(table, &options, &report, err));
    TRY_DONE(maintain_orphans(table, &options, &report, err));
done:
    table_state_release(state);
    table_release(table);
    return rc;
}

varve_status backup_table(const struct backup *backup, const struct backup_pair *pair,
                          bool replaces, struct backup_result *result, varve_error *err)
{
    struct store *store = warehouse_store(backup->to->warehouse);
    const struct destination to = {store_runtime(store), store, backup->to->warehouse, pair->name,
                                   &backup->options->progress};
    const struct metadata *source = pair->source->metadata;
    const struct metadata *target = pair->target ? pair->state->metadata : NULL;
    const char *loss = target ? backup_find_loss(source, target) : NULL;
    const uint64_t digest = target ? backup_digest_table(target) : 0;
    const bool is_backup = target && digest == backup_stamp_of(target).digest;
    struct mirror mirror = {.checked = &result->checked};
    struct intern let_go = {0};
    struct staging staging;
    bool is_whole = false;
    varve_status rc;

    TRY(contract_check_writable(&pair->source->contract, err));
    if (loss && !replaces)
        return backup_refuse(loss, err);

    rc = staging_begin(&staging, &to, target ? target->location : NULL, err);
    staging.mirror = &mirror;
    if (rc == VARVE_OK)
        rc = survey(pair, &staging, &is_whole, err);

    const bool trusts = is_whole && !replaces;
    const bool is_current = trusts && digest == backup_digest_table(source);
    mirror.builds_on_current = trusts && is_backup;
    if (rc == VARVE_OK && !is_current)
        rc = publish(backup, pair, &staging, &let_go, err);
    result->files += mirror.files_written;
    result->bytes += mirror.bytes_written + staging.bytes;
    staging_end(&staging, rc);
    TRY_DONE(rc);
    if (!is_current || !result->outcome)
        result->outcome = is_current ? "unchanged" : target ? "updated" : "created";
    if (is_backup || !is_current)
        rc = tidy(backup, pair->name, &let_go, err);
    if (rc != VARVE_OK)
        error_prefix(err, "it is up to date, but its upkeep failed");
done:
    intern_reset(&let_go);
    mirror_reset(&mirror);
    return rc;
}
