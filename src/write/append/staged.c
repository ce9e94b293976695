#include "write/append/staged.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/json_reader.h"
#include "base/mem.h"
#include "store/location.h"
#include "table/commit/bookmarks.h"
#include "table/commit/draft.h"
#include "table/commit/options.h"
#include "table/commit/orphan_fence.h"
#include "table/replaced.h"
#include "write/masks.h"
#include "write/rows.h"

/* The texts that the processes of a staged append send each other.
 *
 * Each is sixteen hexadecimal digits of the XXH3-64 of the rest, and then a JSON object. A part
 * holds its files as an Iceberg manifest in base64. */

struct staged_plan {
    const char *id;
    const char *table_uuid;
    const char *batch_id;
    int64_t ingest_us;
    int64_t fence_us; /* The orphan fence from before any file was written. */
    int64_t replaced; /* See replaced_stamp. */
};

struct staged_part {
    const char *plan_id;
    uint32_t number;
    struct row_counts counts;
    int32_t spec_id;
    struct slice manifest; /* Empty if there are no files. */
};

#define CHECKSUM_DIGITS 16
#define FORMAT_VERSION 1

/* The member that holds the format version also says what the text is. */
#define PLAN_KIND "varve-plan"
#define PART_KIND "varve-part"

static void format_checksum(struct slice body, char digits[CHECKSUM_DIGITS + 1])
{
    (void)snprintf(digits, CHECKSUM_DIGITS + 1, "%016" PRIx64, (uint64_t)hash_bytes(body));
}

static void begin_text(struct json_writer *json, const char *kind)
{
    buf_put_format(json->out, "%*s", CHECKSUM_DIGITS, "");
    json_begin_object(json);
    json_member_int(json, kind, FORMAT_VERSION);
}

static varve_status end_text(struct json_writer *json, char **out, varve_error *err)
{
    struct buf *text = json->out;
    char digits[CHECKSUM_DIGITS + 1];

    json_end_object(json);
    if (!text->failed) {
        format_checksum(slice_of(text->data + CHECKSUM_DIGITS, text->length - CHECKSUM_DIGITS),
                        digits);
        memcpy(text->data, digits, CHECKSUM_DIGITS);
    }
    return buf_take_text(text, out, err);
}

static varve_status open_text(const char *text, const char *kind, json_t **out, varve_error *err)
{
    char digits[CHECKSUM_DIGITS + 1];

    if (!text || strlen(text) < CHECKSUM_DIGITS)
        return error_set(err, VARVE_INVALID, "the text is missing or cut short");

    const struct slice body = slice_of_text(text + CHECKSUM_DIGITS);
    format_checksum(body, digits);
    if (memcmp(text, digits, CHECKSUM_DIGITS) != 0)
        return error_set(err, VARVE_INVALID, "the text is damaged: its checksum does not match");
    TRY(json_parse(body, out, err));
    if (json_integer_value(json_object_get(*out, kind)) == FORMAT_VERSION)
        return VARVE_OK;
    json_decref(*out);
    return error_set(err, VARVE_INVALID, "the text is not a %s of version %d", kind,
                     FORMAT_VERSION);
}

/* `*out` is for mem_free. */
static varve_status staged_plan_format(const struct staged_plan *plan, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    begin_text(&json, PLAN_KIND);
    json_member_text(&json, "id", plan->id);
    json_member_text(&json, "table-uuid", plan->table_uuid);
    json_member_text(&json, "batch-id", plan->batch_id);
    json_member_int(&json, "ingest-us", plan->ingest_us);
    json_member_int(&json, "fence-us", plan->fence_us);
    json_member_int(&json, "replaced", plan->replaced);
    return end_text(&json, out, err);
}

/* What `out` points to is the arena's. Text that is NULL or damaged is VARVE_INVALID. */
static varve_status staged_plan_parse(struct arena *arena, const char *text,
                                      struct staged_plan *out, varve_error *err)
{
    struct json_reader reader = {.arena = arena, .err = err};
    json_t *object;

    TRY(open_text(text, PLAN_KIND, &object, err));
    out->id = json_read_text(&reader, object, "id");
    out->table_uuid = json_read_text(&reader, object, "table-uuid");
    out->batch_id = json_read_text(&reader, object, "batch-id");
    out->ingest_us = json_read_int64(&reader, object, "ingest-us");
    out->fence_us = json_read_int64(&reader, object, "fence-us");
    out->replaced = json_read_int64_or(&reader, object, "replaced", 0);
    json_decref(object);
    return reader.status;
}

static varve_status staged_part_format(const struct staged_part *part, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    begin_text(&json, PART_KIND);
    json_member_text(&json, "plan", part->plan_id);
    json_member_int(&json, "part", part->number);
    json_member_int(&json, "replaced", (int64_t)part->counts.replaced);
    json_member_int(&json, "differing", (int64_t)part->counts.differing);
    json_member_int(&json, "future", (int64_t)part->counts.future);
    json_member_int(&json, "expired", (int64_t)part->counts.expired);
    json_member_int(&json, "late", (int64_t)part->counts.late);
    json_member_int(&json, "spec-id", part->spec_id);
    buf_put_text(&text, ",\"manifest\":\"");
    base64_put(&text, part->manifest);
    buf_put_byte(&text, '"');
    return end_text(&json, out, err);
}

static struct slice read_base64(struct json_reader *reader, const json_t *object, const char *key)
{
    const struct slice digits = slice_of_text(json_read_text(reader, object, key));
    uint8_t *bytes = json_read_alloc(reader, digits.length + 1, 1);
    size_t length = 0;

    if (bytes && !base64_parse(digits, bytes, &length))
        json_reader_fail(reader, VARVE_INVALID, "'%s' is not base64", key);
    return slice_of(bytes, length);
}

static varve_status staged_part_parse(struct arena *arena, const char *text,
                                      struct staged_part *out, varve_error *err)
{
    struct json_reader reader = {.arena = arena, .err = err};
    json_t *object;

    TRY(open_text(text, PART_KIND, &object, err));
    out->plan_id = json_read_text(&reader, object, "plan");
    out->number = (uint32_t)json_read_int64(&reader, object, "part");
    out->counts.replaced = (uint64_t)json_read_int64(&reader, object, "replaced");
    out->counts.differing = (uint64_t)json_read_int64(&reader, object, "differing");
    out->counts.future = (uint64_t)json_read_int64(&reader, object, "future");
    out->counts.expired = (uint64_t)json_read_int64(&reader, object, "expired");
    out->counts.late = (uint64_t)json_read_int64(&reader, object, "late");
    out->spec_id = json_read_int32(&reader, object, "spec-id");
    out->manifest = read_base64(&reader, object, "manifest");
    json_decref(object);
    return reader.status;
}

/* The three steps. */

/* Stands in the manifest of a description, which belongs to no snapshot yet. */
#define ANY_SNAPSHOT_ID 1
#define MANIFEST_NAME "of the part"

static varve_status begin(struct table *table, struct transaction **out, varve_error *err)
{
    TRY(table_refuse_draft(table, "an append in parts", err));
    return transaction_begin(table, OPERATION_APPEND, out, err);
}

varve_status staged_plan(struct table *table, const char *batch_id, char **plan, bool *duplicate,
                         varve_error *err)
{
    struct transaction *transaction;
    char id[UUID_TEXT_SIZE];

    runtime_uuid(table->runtime, id);
    TRY(begin(table, &transaction, err));

    const struct table_state *state = transaction_state(transaction);
    const struct staged_plan fixed = {.id = id,
                                      .table_uuid = state->metadata->uuid,
                                      .batch_id = batch_id ? batch_id : id,
                                      .ingest_us = transaction_ingest_time(transaction),
                                      .fence_us = orphan_fence_of(state),
                                      .replaced = replaced_stamp(state->metadata)};
    varve_status rc = transaction_set_batch_id(transaction, fixed.batch_id, duplicate, err);

    if (rc == VARVE_OK)
        rc = staged_plan_format(&fixed, plan, err);
    transaction_free(transaction);
    return rc;
}

static varve_status read_plan(struct transaction *transaction, const char *text,
                              struct staged_plan *plan, varve_error *err)
{
    const varve_status rc = staged_plan_parse(transaction_arena(transaction), text, plan, err);

    if (rc != VARVE_OK) {
        error_prefix(err, "read the plan");
        return rc;
    }
    if (strcmp(plan->table_uuid, transaction_state(transaction)->metadata->uuid) != 0)
        return error_set(err, VARVE_INVALID, "the plan was made for another table");
    if (plan->replaced != replaced_stamp(transaction_state(transaction)->metadata))
        return error_set(err, VARVE_CONFLICT,
                         "the table has been replaced since the plan was made");
    return VARVE_OK;
}

/* Writing a part. */

/* The coordinator's own sync does not reach what another machine has cached. */
static varve_status sync_files(const struct new_files *files, struct arena *arena, varve_error *err)
{
    const char **locations;

    TRY(ARENA_NEW(arena, locations, files->count, err));
    for (size_t i = 0; i < files->count; i++)
        locations[i] = files->files[i].location;
    return store_sync(files->state->store, locations, files->count, err);
}

static varve_status encode_files(const struct new_files *files, struct arena *arena,
                                 struct buf *out, varve_error *err)
{
    const struct metadata *metadata = files->state->metadata;
    struct manifest_entry *entries;
    struct manifest_file described;

    TRY(ARENA_NEW(arena, entries, files->count, err));
    for (size_t i = 0; i < files->count; i++) {
        entries[i] = (struct manifest_entry){.status = ENTRY_ADDED,
                                             .snapshot_id = ANY_SNAPSHOT_ID,
                                             .sequence_number = SEQUENCE_PENDING,
                                             .file_sequence_number = SEQUENCE_PENDING,
                                             .file = files->files[i]};
    }

    const struct manifest_draft draft = {MANIFEST_NAME, ANY_SNAPSHOT_ID, metadata->spec->id,
                                         entries, files->count};
    return manifest_encode(metadata, &draft, arena, &described, out, err);
}

varve_status staged_write(struct table *table, const char *plan_text, uint32_t number,
                          struct batch_source *source, const varve_progress *progress,
                          char **description, varve_error *err)
{
    struct staged_part part = {.number = number};
    struct transaction *transaction;
    struct new_files files = {0};
    struct buf manifest = {0};
    struct staged_plan plan;
    varve_status rc;

    TRY(begin(table, &transaction, err));
    TRY_DONE(read_plan(transaction, plan_text, &plan, err));
    new_files_init(&files, transaction_state(transaction));
    new_files_rank(&files, number);

    const struct row_input input = {source, plan.ingest_us, progress, .is_new = true};
    TRY_DONE(write_rows(&files, &input, &part.counts, err));
    if (files.count) {
        TRY_DONE(sync_files(&files, transaction_arena(transaction), err));
        TRY_DONE(encode_files(&files, transaction_arena(transaction), &manifest, err));
    }
    part.plan_id = plan.id;
    part.spec_id = files.state->metadata->spec->id;
    part.manifest = buf_slice(&manifest);
    TRY_DONE(staged_part_format(&part, description, err));
done:
    if (rc != VARVE_OK)
        new_files_discard(&files);
    buf_reset(&manifest);
    new_files_reset(&files);
    transaction_free(transaction);
    return rc;
}

/* Committing the parts. */

struct gathering {
    struct staged_plan plan;
    struct new_files files;
    struct row_counts counts;
    struct intern numbers; /* Of the parts so far. */
};

static varve_status gather_files(struct new_files *files, const struct staged_part *part,
                                 varve_error *err)
{
    const struct metadata *metadata = files->state->metadata;
    const struct manifest_file described = {
        .location = MANIFEST_NAME, .spec_id = part->spec_id, .first_row_id = ROW_ID_NONE};
    struct manifest *manifest;
    varve_status rc = VARVE_OK;

    if (part->spec_id != metadata->spec->id)
        return error_set(err, VARVE_CONFLICT,
                         "the table's partitions have changed since it was written");
    TRY(manifest_parse(part->manifest, metadata, &described, &manifest, err));
    for (size_t i = 0; rc == VARVE_OK && i < manifest->count; i++) {
        const struct data_file *file = &manifest->entries[i].file;

        if (location_is_under(file->location, metadata->location))
            rc = new_files_keep(files, file, err);
        else
            rc = error_set(err, VARVE_INVALID, "%s is outside the table's folder", file->location);
    }
    manifest_release(manifest);
    return rc;
}

static varve_status gather_part(struct gathering *self, struct arena *arena, const char *text,
                                varve_error *err)
{
    const size_t parts_before = self->numbers.count;
    struct staged_part part;
    uint32_t id;

    TRY(staged_part_parse(arena, text, &part, err));
    if (strcmp(part.plan_id, self->plan.id) != 0)
        return error_set(err, VARVE_INVALID, "it was written for another plan");
    TRY(intern_add(&self->numbers, slice_of(&part.number, sizeof part.number), &id, err));
    if (self->numbers.count == parts_before)
        return error_set(err, VARVE_INVALID, "part %" PRIu32 " is given twice", part.number);
    self->counts.replaced += part.counts.replaced;
    self->counts.differing += part.counts.differing;
    self->counts.future += part.counts.future;
    self->counts.expired += part.counts.expired;
    self->counts.late += part.counts.late;
    return part.manifest.length ? gather_files(&self->files, &part, err) : VARVE_OK;
}

static varve_status gather(struct gathering *self, const char *const *descriptions, size_t count,
                           varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct arena scratch = {0};
        const varve_status rc = gather_part(self, &scratch, descriptions[i], err);

        arena_reset(&scratch);
        if (rc != VARVE_OK) {
            error_prefix(err, "description %zu of %zu", i + 1, count);
            return rc;
        }
    }
    return VARVE_OK;
}

varve_status staged_commit(struct table *table, const char *plan, const char *const *descriptions,
                           size_t count, const struct append_options *options,
                           struct append_result *result, varve_error *err)
{
    struct transaction *transaction;
    struct masking masking = {.rows_are_stamped = !options->keep_ingest_time};
    struct gathering all = {0};
    size_t outdated = 0;
    varve_status rc;

    *result = (struct append_result){0};
    TRY(begin(table, &transaction, err));
    result->version = transaction_state(transaction)->version;
    TRY_DONE(transaction_set_options(transaction, options->commit, NULL, err));
    TRY_DONE(read_plan(transaction, plan, &all.plan, err));
    TRY_DONE(transaction_set_batch_id(transaction, all.plan.batch_id, &result->duplicate, err));
    if (result->duplicate)
        goto done;

    transaction_resume(transaction, all.plan.ingest_us, all.plan.fence_us);
    new_files_init(&all.files, transaction_state(transaction));
    TRY_DONE(gather(&all, descriptions, count, err));
    if (masking.rows_are_stamped)
        TRY_DONE(stamp_files(&all.files, all.plan.ingest_us, &options->progress, &all.counts,
                             &outdated, err));

    /* The parts' files stay for another try, and later go as orphans. */
    new_files_drop_first(&all.files, outdated, false);
    if (all.files.count || bookmark_moves(transaction))
        TRY_DONE(append_commit_files(transaction, &all.files, &all.counts, &masking, result, err));
done:
    intern_reset(&all.numbers);
    new_files_reset(&all.files);
    transaction_free(transaction);
    return rc;
}
