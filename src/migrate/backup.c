/* Goes through a warehouse: its namespaces, tables with their rollups, and views. */
#include "migrate/backup.h"

#include "base/mem.h"
#include "migrate/backup_stamp.h"
#include "rollup/rollup.h"
#include "table/clock.h"
#include "table/expired.h"

/* A long copy is overtaken by the source's cleanup. Each try goes on from the files of the last,
 * and so is shorter. */
#define MOST_TRIES 20

struct run {
    const struct backup *backup;
    struct json_writer *report;
    struct table_names tables; /* Of the source. */
    struct table_names views;
    struct table_names named; /* In full. */
    struct intern reported;
    size_t failures;
    varve_error first_failure;
};

/* Gives back only a failure that ends the run. */
static varve_status add_to_report(struct run *run, const char *name,
                                  const struct backup_result *result, varve_status status,
                                  varve_error *failure, varve_error *err)
{
    uint32_t id;

    json_begin_object(run->report);
    json_member_text(run->report, "name", name);
    json_member_text(run->report, "outcome", status == VARVE_OK ? result->outcome : "failed");
    json_member_int(run->report, "files", (int64_t)result->files);
    json_member_int(run->report, "bytes", (int64_t)result->bytes);
    if (status != VARVE_OK) {
        json_member_scrubbed(run->report, "error", failure->message);
        error_prefix(failure, "%s", name);
        if (run->failures++ == 0)
            run->first_failure = *failure;
    }
    json_end_object(run->report);
    if (status == VARVE_CANCELLED || status == VARVE_NO_MEMORY)
        return error_copy(err, failure);
    return intern_add(&run->reported, slice_of_text(name), &id, err);
}

/* A table and its rollups. */

struct member {
    const char *name;
    struct backup_pair pair;
    struct backup_result result;
    varve_status status;
    varve_error failure;
};

struct family {
    struct arena arena;
    struct member *members; /* The table first. */
    size_t count;
};

static varve_status open_state(struct warehouse *warehouse, const char *name,
                               struct table_state **out, varve_error *err)
{
    struct table *table;

    *out = NULL;
    TRY(warehouse_open_table(warehouse, name, &table, err));

    const varve_status rc = table_current(table, TABLE_AGE_FRESH, out, err);
    table_release(table);
    return rc;
}

/* The table that lists `name` as its rollup, or else `name`. */
static varve_status find_head(const struct run *run, const char *name, struct arena *arena,
                              const char **head, varve_error *err)
{
    struct table_state *state = NULL;
    const char *source;
    varve_status rc = rollup_find_source(run->backup->from, name, arena, &source, err);

    if (rc == VARVE_OK)
        rc = open_state(run->backup->from, source, &state, err);
    *head = state && name_list_has(&state->contract.own_rollups, name) &&
                    !intern_find(&run->reported, slice_of_text(source), NULL)
                ? source
                : name;
    table_state_release(state);
    return rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
}

/* A table that cannot be opened is a family by itself, and fails later. */
static varve_status find_family(const struct run *run, const char *name, struct family *family,
                                varve_error *err)
{
    struct table_state *state;
    varve_status rc;

    TRY(find_head(run, name, &family->arena, &name, err));
    if (open_state(run->backup->from, name, &state, err) == VARVE_NO_MEMORY)
        return VARVE_NO_MEMORY;

    const size_t rollups = state ? state->contract.own_rollups.count : 0;
    TRY_DONE(ARENA_NEW(&family->arena, family->members, rollups + 1, err));
    family->members[family->count++].name = name;
    for (size_t i = 0; i < rollups; i++) {
        const char *rollup = arena_strdup(&family->arena, state->contract.own_rollups.names[i]);

        TRY_DONE(rollup ? VARVE_OK : error_no_memory(err));
        if (table_names_has(&run->tables, rollup) &&
            !intern_find(&run->reported, slice_of_text(rollup), NULL))
            family->members[family->count++].name = rollup;
    }
done:
    table_state_release(state);
    return rc;
}

static int64_t last_retention(const struct backup_pair *pair)
{
    return properties_get_count(&pair->source->metadata->properties, PROPERTY_LAST_DROP);
}

static void load_member(const struct run *run, struct member *member)
{
    backup_pair_reset(&member->pair);
    member->status = backup_pair_load(run->backup, member->name, &member->pair, &member->failure);
}

/* A rollup must not be ahead of its table, nor lack figures for rows that have expired there. */
static void load_family(const struct run *run, struct family *family)
{
    struct member *head = family->members;

    load_member(run, head);
    if (head->status != VARVE_OK || family->count == 1)
        return;

    const int64_t retention = last_retention(&head->pair);
    for (size_t i = 1; i < family->count; i++)
        load_member(run, &family->members[i]);
    load_member(run, head);
    if (head->status == VARVE_OK && last_retention(&head->pair) != retention)
        head->status = error_set(&head->failure, VARVE_CONFLICT, "rows expire while it is read");
}

/* Whether the table that is there has only gone on from the source's. The source's rollups are then
 * merely behind it, as any rollup may be. */
static bool is_ahead_there(const struct backup_pair *pair)
{
    return pair->target && backup_find_loss(pair->source->metadata, pair->state->metadata) &&
           !backup_find_loss(pair->state->metadata, pair->source->metadata);
}

/* A table without rollups keeps no note of what retention has dropped, and one that comes back
 * would take those rows for deleted. */
static varve_status note_expired(void *context, struct transaction *transaction,
                                 const struct table_state *base, varve_error *err)
{
    (void)context;
    if (base->contract.retention_us == SETTING_NONE || base->contract.own_rollups.count ||
        properties_get(&base->metadata->properties, PROPERTY_EXPIRED_BEFORE))
        return VARVE_OK;
    return expired_set(transaction, base->metadata,
                       clock_ago_us(base, base->contract.retention_us, true), err);
}

/* Gives a rollup back to a table that is ahead. */
static varve_status back_up_alone(const struct run *run, const struct member *head,
                                  struct member *rollup, bool replaces)
{
    TRY(transaction_commit_hook(head->pair.target, note_expired, NULL, &rollup->failure));
    TRY(backup_table(run->backup, &rollup->pair, replaces, &rollup->result, &rollup->failure));
    return rollup_set_listed(head->pair.target, rollup->name, true, &rollup->failure);
}

static bool is_wanted(const struct run *run, const struct member *member)
{
    return !run->named.count || table_names_has(&run->named, member->name);
}

/* A rollup takes its table along, but never at the cost of what that has to lose. */
static varve_status back_up_member(const struct run *run, const struct family *family,
                                   struct member *each)
{
    const struct member *head = family->members;
    const bool replaces =
        run->backup->options->replace && (is_wanted(run, head) || is_wanted(run, each));
    const bool head_stays = head->pair.source &&
                            !(run->backup->options->replace && is_wanted(run, head)) &&
                            is_ahead_there(&head->pair);

    if (head_stays && !is_wanted(run, each)) {
        each->result.outcome = "kept";
        return VARVE_OK;
    }
    if (each != head && head->status != VARVE_OK && !(head_stays && head->status == VARVE_EXISTS))
        return error_set(&each->failure, head->status, "it goes with %s", head->name);
    TRY(each->status);
    if (each != head && head_stays)
        return back_up_alone(run, head, each, replaces);
    return backup_table(run->backup, &each->pair, replaces, &each->result, &each->failure);
}

/* Returns whether another try might do better. */
static bool try_family(const struct run *run, struct family *family)
{
    const struct member *head = family->members;
    bool worth_another = false;

    load_family(run, family);
    for (struct member *each = family->members; each < head + family->count; each++) {
        each->status = back_up_member(run, family, each);
        if (each->status == VARVE_CANCELLED)
            family->count = (size_t)(each - head) + 1;
        worth_another |= each->status == VARVE_CONFLICT || each->status == VARVE_NOT_FOUND;
    }
    return worth_another && head[family->count - 1].status != VARVE_CANCELLED;
}

static varve_status back_up_family(struct run *run, const char *name, varve_error *err)
{
    struct family family = {0};
    varve_status rc;

    TRY_DONE(find_family(run, name, &family, err));

    const size_t count = family.count;
    for (int i = 1; try_family(run, &family) && i < MOST_TRIES; i++)
        continue;
    for (size_t i = 0; i < count; i++) {
        struct member *each = &family.members[i];

        backup_pair_reset(&each->pair);
        intern_reset(&each->result.checked);
        if (rc == VARVE_OK)
            rc = add_to_report(run, each->name, &each->result, each->status, &each->failure, err);
    }
done:
    arena_reset(&family.arena);
    return rc;
}

/* Views. */

static struct backup_stamp stamp_of_view(const struct stored_view *view)
{
    return backup_stamp_parse(view_metadata_property(view->root, PROPERTY_BACKUP));
}

static int64_t defined_at_ms(const struct stored_view *view)
{
    const json_t *log = json_object_get(view->root, "version-log");

    return json_integer_value(
        json_object_get(json_array_get(log, json_array_size(log) - 1), "timestamp-ms"));
}

static varve_status commit_view(const struct backup *backup, const char *name,
                                const struct stored_view *source, const struct stored_view *target,
                                uint64_t digest, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(backup->to->warehouse);
    json_t *next = json_deep_copy(source->root);
    char text[BACKUP_STAMP_SIZE];
    varve_status rc;

    backup_stamp_format((struct backup_stamp){digest}, text);
    if (!next || (target->root && json_object_set(next, "view-uuid",
                                                  json_object_get(target->root, "view-uuid")) != 0))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(view_metadata_set_property(next, PROPERTY_BACKUP, text, err));
    rc = catalog->commit_view(catalog, name, target, next, err);
done:
    json_decref(next);
    return rc;
}

static varve_status back_up_view(const struct backup *backup, const char *name,
                                 struct backup_result *result, varve_error *err)
{
    struct catalog *from = warehouse_catalog(backup->from);
    struct catalog *to = warehouse_catalog(backup->to->warehouse);
    struct stored_view source = {0};
    struct stored_view target = {0};
    uint64_t wanted;
    uint64_t found = 0;
    varve_status rc = to->load_view(to, name, &target, err);

    if (rc != VARVE_NOT_FOUND) {
        TRY_DONE(rc);
        TRY_DONE(backup_digest_view(target.root, &found, err));
    }
    TRY_DONE(from->load_view(from, name, &source, err));
    TRY_DONE(backup_digest_view(source.root, &wanted, err));
    result->outcome = found == wanted ? "unchanged" : target.root ? "updated" : "created";
    if (found == wanted)
        goto done;
    if (target.root && !backup->options->replace && found != stamp_of_view(&target).digest &&
        found != stamp_of_view(&source).digest)
        TRY_DONE(backup_refuse("has changes of its own", err));
    if (!backup->options->replace && defined_at_ms(&target) > defined_at_ms(&source))
        TRY_DONE(backup_refuse("is newer", err));
    rc = commit_view(backup, name, &source, &target, wanted, err);
done:
    stored_view_reset(&source);
    stored_view_reset(&target);
    return rc;
}

/* What the source does not have. It may be damaged or half restored, so nothing is dropped. */

static varve_status list_all(struct warehouse *warehouse, struct table_names *tables,
                             struct table_names *views, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(warehouse);

    TRY(catalog->list(catalog, NULL, tables, views, err));
    table_names_sort(tables);
    table_names_sort(views);
    return VARVE_OK;
}

static varve_status report_kept(struct run *run, varve_error *err)
{
    struct table_names there = {0};
    varve_status rc = list_all(run->backup->to->warehouse, &there, &there, err);

    for (size_t i = 0; i < there.count && rc == VARVE_OK; i++) {
        if (!intern_find(&run->reported, slice_of_text(there.names[i]), NULL))
            rc = add_to_report(run, there.names[i], &(struct backup_result){"kept"}, VARVE_OK, NULL,
                               err);
    }
    table_names_reset(&there);
    return rc;
}

/* The run. */

static varve_status back_up_one(struct run *run, const char *name, varve_error *err)
{
    struct backup_result result = {0};
    varve_error failure;

    if (intern_find(&run->reported, slice_of_text(name), NULL))
        return VARVE_OK;
    if (!table_names_has(&run->views, name))
        return back_up_family(run, name, err);

    const varve_status rc = back_up_view(run->backup, name, &result, &failure);
    return add_to_report(run, name, &result, rc, &failure, err);
}

static varve_status back_up_named(struct run *run, varve_error *err)
{
    const varve_backup_options *options = run->backup->options;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < options->name_count && rc == VARVE_OK; i++) {
        char *name;

        TRY(table_name_resolve(options->names[i], &name, err));
        rc = table_names_add(&run->named, name, err);
        mem_free(name);
    }
    table_names_sort(&run->named);
    for (size_t i = 0; i < run->named.count && rc == VARVE_OK; i++)
        rc = back_up_one(run, run->named.names[i], err);
    return rc;
}

static varve_status back_up_namespaces(const struct backup *backup, varve_error *err)
{
    struct catalog *from = warehouse_catalog(backup->from);
    struct catalog *to = warehouse_catalog(backup->to->warehouse);
    struct table_names wanted = {0};
    struct table_names found = {0};
    varve_status rc;

    TRY_DONE(from->list_namespaces(from, &wanted, err));
    TRY_DONE(to->list_namespaces(to, &found, err));
    table_names_sort(&found);
    for (size_t i = 0; i < wanted.count && (rc == VARVE_OK || rc == VARVE_EXISTS); i++) {
        if (!table_names_has(&found, wanted.names[i]))
            rc = to->create_namespace(to, wanted.names[i], err);
    }
done:
    table_names_reset(&found);
    table_names_reset(&wanted);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

static varve_status back_up_all(struct run *run, varve_error *err)
{
    /* A wrong name or a disk that is not mounted looks the same. */
    if (!run->tables.count && !run->views.count)
        return error_set(err, VARVE_NOT_FOUND, "the source has no tables");
    for (size_t i = 0; i < run->tables.count; i++)
        TRY(back_up_one(run, run->tables.names[i], err));
    for (size_t i = 0; i < run->views.count; i++)
        TRY(back_up_one(run, run->views.names[i], err));
    TRY(back_up_namespaces(run->backup, err));
    return report_kept(run, err);
}

varve_status migrate_backup(const struct backup *backup, struct json_writer *report,
                            varve_error *err)
{
    struct run run = {backup, report};
    varve_status rc;

    json_member_array(report, "tables");
    if (!warehouse_catalog(backup->to->warehouse)->enrol)
        TRY_DONE(error_set(err, VARVE_UNSUPPORTED, "a backup cannot be kept in a REST catalog"));
    TRY_DONE(list_all(backup->from, &run.tables, &run.views, err));
    TRY_DONE(backup->options->name_count ? back_up_named(&run, err) : back_up_all(&run, err));
    if (run.failures)
        rc = error_copy(err, &run.first_failure);
    if (run.failures > 1)
        error_prefix(err, "%zu failed, first", run.failures);
done:
    json_end_array(report);
    intern_reset(&run.reported);
    table_names_reset(&run.tables);
    table_names_reset(&run.views);
    table_names_reset(&run.named);
    return rc;
}
