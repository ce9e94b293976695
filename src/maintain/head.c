/* Writing the head.
 *
 * What the last head has is copied from it, and the rest is fetched in one round trip, with the
 * listing that says whether the version is still the newest. That makes a draft, whose copies of
 * small new files let the last values move on without another request. */
#include <stdlib.h>

#include "base/hash.h"
#include "iceberg/catalog/path_table.h"
#include "maintain/derived.h"
#include "maintain/maintain.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"
#include "table/commit/manifest_plan.h"
#include "table/head.h"

/* A new data file up to this size is fetched whole. */
#define SMALL_FILE_BYTES MIB
#define MAX_FETCHED_FILES 256

/* A file of which the head may get a part. */
struct source {
    struct head_part part; /* Its bytes are the last head's, or those fetched. */
    uint64_t fetch_bytes;  /* 0: all of them. */
    struct buf fetched;
    bool is_data;
    bool is_new;
};

struct head_job {
    struct view view;
    struct table_version version;
    const struct head *last; /* May be NULL. */
    bool routine;
    size_t room_bytes;
    struct arena arena;
    const char *folder;
    const char *locations[2]; /* Of the head, and of its footers. */
    size_t object_count;      /* A disk has no footers. */

    struct manifest_list *list;
    struct source *sources; /* Data files come newest first. */
    size_t source_count;
    struct store_listing listing;
    struct buf metadata;
    struct buf last_values;
};

static void job_reset(struct head_job *job)
{
    for (size_t i = 0; i < job->source_count; i++)
        buf_reset(&job->sources[i].fetched);
    buf_reset(&job->last_values);
    buf_reset(&job->metadata);
    store_listing_reset(&job->listing);
    manifest_list_release(job->list);
    arena_reset(&job->arena);
    head_release(job->last);
    table_version_reset(&job->version);
    view_reset(&job->view);
}

/* Choosing the parts. */

static struct source *add_source(struct head_job *job, const char *location, uint64_t size)
{
    const struct head_part *known = head_find_part(job->last, location);
    struct source *source = &job->sources[job->source_count++];

    source->part = known ? *known : (struct head_part){location, size};
    source->is_new = !known;
    return source;
}

/* All of them or none, since a reader needs all. */
static void choose_manifests(struct head_job *job)
{
    const struct manifest_list *list = job->list;
    uint64_t bytes = 0;

    for (size_t i = 0; i < list->count; i++)
        bytes += MIN((uint64_t)list->files[i].size, HEAD_MAX_MANIFEST_BYTES);
    if (bytes >= HEAD_MAX_MANIFEST_BYTES)
        return;
    add_source(job, job->view.snapshot->manifest_list, 0);
    for (size_t i = 0; i < list->count; i++) {
        if (manifest_live_files(&list->files[i]) != 0)
            add_source(job, list->files[i].location, (uint64_t)list->files[i].size);
    }
}

static int compare_newest_first(const void *a, const void *b)
{
    return view_compare_commits(*(const struct manifest_entry *const *)b,
                                *(const struct manifest_entry *const *)a);
}

/* Roughly what a file's footer and page indexes take. */
static uint64_t guess_tail_bytes(const struct view *view, const struct data_file *file)
{
    const uint64_t pages = (uint64_t)file->record_count / PARQUET_DEFAULT_PAGE_ROWS + 4;

    return MIN(pages * view->schema->field_count * 64, (uint64_t)file->size);
}

static varve_status choose_data_files(struct head_job *job, varve_error *err)
{
    const struct view *view = &job->view;
    const struct head *footers = job->last ? job->last->footers : NULL;
    const int64_t seen = footers && job->routine ? footers->sequence_number : -1;
    const struct manifest_entry **files;
    size_t fetches = 0;
    uint64_t bytes = 0;

    TRY(ARENA_NEW(&job->arena, files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        files[i] = view->files[i];
    qsort(files, view->file_count, sizeof *files, compare_newest_first);
    for (size_t i = 0; i < view->file_count && bytes < job->room_bytes; i++) {
        const struct data_file *file = &files[i]->file;
        const bool known = head_find_part(job->last, file->location) != NULL;
        const uint64_t guess = guess_tail_bytes(view, file);

        /* The last head had no room for a file that it saw and left out. */
        if (!known && (files[i]->file_sequence_number <= seen || guess == 0 ||
                       guess > job->room_bytes || fetches++ >= MAX_FETCHED_FILES))
            continue;

        struct source *source = add_source(job, file->location, (uint64_t)file->size);
        const bool is_newest = files[i]->sequence_number == files[0]->sequence_number;
        const bool whole = is_newest && fetches <= 16 && (uint64_t)file->size <= SMALL_FILE_BYTES;
        source->is_data = true;
        source->fetch_bytes = whole ? 0 : MIN(2 * guess + 32 * KIB, (uint64_t)file->size);
        bytes += known ? source->part.bytes.length : guess;
    }
    return VARVE_OK;
}

static varve_status choose_sources(struct head_job *job, varve_error *err)
{
    const struct view *view = &job->view;

    if (!view->snapshot)
        return VARVE_OK;
    TRY(manifest_list_load(view->store, view->runtime->cache, view->snapshot, &job->list, err));
    TRY(ARENA_NEW(&job->arena, job->sources, 1 + job->list->count + view->file_count, err));
    choose_manifests(job);
    /* From a disk, a footer is read as soon from its own file. */
    return store_is_remote(job->folder) ? choose_data_files(job, err) : VARVE_OK;
}

static varve_status fetch_sources(struct head_job *job, varve_error *err)
{
    struct store_read *reads;
    size_t count = 0;

    TRY(ARENA_NEW(&job->arena, reads, job->source_count + 2, err));
    if (store_is_remote(job->folder))
        reads[count++] =
            (struct store_read){job->folder, .listing = &job->listing, .name_prefix = "v"};
    reads[count++] = (struct store_read){job->view.metadata->file, &job->metadata};
    for (struct source *each = job->sources; each < job->sources + job->source_count; each++) {
        if (each->is_new)
            reads[count++] = (struct store_read){
                each->part.location, &each->fetched,
                .offset = each->fetch_bytes ? each->part.file_size - each->fetch_bytes : 0,
                .length = each->fetch_bytes};
    }
    TRY(store_read_together(job->view.store, reads, count, err));
    for (struct source *each = job->sources; each < job->sources + job->source_count; each++) {
        if (!each->is_new)
            continue;
        each->part.bytes = buf_slice(&each->fetched);
        if (!each->is_data)
            each->part.file_size = each->fetched.length;
        if (each->fetched.length != (each->fetch_bytes ? each->fetch_bytes : each->part.file_size))
            return error_set(err, VARVE_CORRUPT, "%s does not have the size that its manifest says",
                             each->part.location);
    }
    return VARVE_OK;
}

/* Cuts what was fetched of a data file to its footer and page indexes, or to nothing if they cannot
 * be read: saying why is for those who need the file. */
static void cut_to_tail(const struct head_job *job, struct source *source)
{
    const struct parquet_read_options options = {.tail = source->part.bytes};
    struct parquet_file *file = NULL;
    struct buf tail = {0};

    if (parquet_file_open(job->view.store, job->view.runtime, source->part.location,
                          source->part.file_size, &options, &file, NULL) != VARVE_OK ||
        parquet_file_read_tail(file, &tail, NULL) != VARVE_OK)
        buf_reset(&tail);
    parquet_file_close(file);
    buf_reset(&source->fetched);
    source->fetched = tail;
    source->part.bytes = buf_slice(&tail);
}

/* Putting it together. */

/* Gives a new head the parts of the data files or of the others, as far as there is room. */
static varve_status new_object(const struct head_job *job, bool of_data, size_t room_bytes,
                               struct head **out, varve_error *err)
{
    TRY(head_new(out, err));

    struct head *head = *out;
    head->is_ours = true;
    head->version = job->version.number;
    head->sequence_number = job->view.metadata->last_sequence_number;
    head->table_uuid = arena_strdup(&head->arena, job->view.metadata->uuid);
    if (!head->table_uuid)
        return error_no_memory(err);
    TRY(ARENA_NEW(&head->arena, head->parts, job->source_count, err));
    for (size_t i = 0; i < job->source_count; i++) {
        struct head_part part = job->sources[i].part;

        if (job->sources[i].is_data != of_data || !part.bytes.length ||
            part.bytes.length > room_bytes)
            continue;
        room_bytes -= part.bytes.length;
        part.location = arena_strdup(&head->arena, part.location);
        if (!part.location)
            return error_no_memory(err);
        TRY(slice_keep(&head->arena, &part.bytes, err));
        head->parts[head->part_count++] = part;
    }
    head_sort_parts(head);
    return VARVE_OK;
}

/* The caller releases `*out` whatever happens. */
static varve_status assemble(const struct head_job *job, struct slice last_values,
                             size_t footer_room_bytes, struct head **out, varve_error *err)
{
    TRY(new_object(job, false, SIZE_MAX, out, err));
    (*out)->last_values = last_values;
    TRY(slice_keep(&(*out)->arena, &(*out)->last_values, err));
    return new_object(job, true, footer_room_bytes, &(*out)->footers, err);
}

static varve_status find_last_values(struct head_job *job, varve_error *err)
{
    const struct slice before = job->last ? job->last->last_values : (struct slice){0};
    struct memo *memo = job->view.state->memo;
    struct head *draft = NULL;
    varve_status rc;

    TRY_DONE(assemble(job, before, SIZE_MAX, &draft, err));
    memo_put(memo, MEMO_HEAD, &draft->item);
    rc = last_values_for_head(&job->view, job->room_bytes, before.length, &job->last_values, err);
    memo_put(memo, MEMO_HEAD, (struct cache_item *)job->last);
done:
    head_release(draft);
    return rc;
}

/* NULL if the listing shows that the version is no longer the newest. */
static const struct store_object *find_listed_version(const struct head_job *job)
{
    const char *newest = NULL;

    if (path_newest_listed(&job->listing, &newest) != job->version.number)
        return NULL;
    for (size_t i = 0; i < job->listing.count; i++) {
        if (job->listing.objects[i].location == newest)
            return &job->listing.objects[i];
    }
    return NULL;
}

static varve_status store_head(struct head_job *job, uint64_t version_tag, varve_error *err)
{
    const struct view *view = &job->view;
    struct buf encoded = {0};
    struct buf footers = {0};
    struct head *head = NULL;
    varve_status rc;

    TRY_DONE(assemble(job, buf_slice(&job->last_values), job->room_bytes - job->last_values.length,
                      &head, err));
    head->version_tag = version_tag;
    if (version_tag && job->metadata.length <= HEAD_MAX_METADATA_BYTES)
        head->metadata = buf_slice(&job->metadata);
    TRY_DONE(slice_keep(&head->arena, &head->metadata, err));
    TRY_DONE(head_encode(head, view->contract.head_format, &encoded, err));
    if (job->object_count == 1) {
        TRY_DONE(store_replace(view->store, job->locations[0], buf_slice(&encoded), err));
    } else {
        TRY_DONE(head_encode(head->footers, view->contract.head_format, &footers, err));

        const struct slice contents[] = {buf_slice(&encoded), buf_slice(&footers)};
        TRY_DONE(store_put_many(view->store, job->locations, contents, COUNT_OF(contents), err));
    }
    memo_put(view->state->memo, MEMO_HEAD, &head->item);
done:
    head_release(head);
    buf_reset(&encoded);
    buf_reset(&footers);
    return rc;
}

static varve_status write_head(struct head_job *job, varve_error *err)
{
    TRY(choose_sources(job, err));
    TRY(fetch_sources(job, err));

    if (hash_bytes(buf_slice(&job->metadata)) != job->version.fingerprint)
        return VARVE_OK;
    if (!store_is_remote(job->folder))
        return store_head(job, 0, err);

    const struct store_object *listed = find_listed_version(job);
    if (!listed)
        return VARVE_OK;
    TRY(find_last_values(job, err));
    for (size_t i = 0; i < job->source_count; i++) {
        if (job->sources[i].is_data && job->sources[i].is_new)
            cut_to_tail(job, &job->sources[i]);
    }
    return store_head(job, listed->tag, err);
}

static varve_status run_job(struct table *table, struct head_job *job, varve_error *err)
{
    struct table_state *state;

    TRY(table_current_version(table, TABLE_AGE_ANY, &state, &job->version, err));
    const varve_status rc = view_init_deduped(&job->view, state, err);
    table_state_release(state);
    TRY(rc);

    const char *folder = job->view.metadata->location;
    job->room_bytes = MIN((size_t)job->view.contract.head_inline_bytes, HEAD_MAX_INLINE_BYTES);
    job->folder = arena_format(&job->arena, "%s/metadata", folder);
    job->locations[0] = arena_format(&job->arena, "%s/metadata/" HEAD_NAME, folder);
    job->locations[1] = arena_format(&job->arena, "%s/metadata/" HEAD_FOOTERS_NAME, folder);
    job->object_count = store_is_remote(folder) ? 2 : 1;
    if (!job->folder || !job->locations[0] || !job->locations[1])
        return error_no_memory(err);
    if (job->view.contract.head_format != HEAD_NONE)
        return write_head(job, err);
    memo_put(job->view.state->memo, MEMO_HEAD, NULL);
    if (!job->last && job->routine)
        return VARVE_OK;
    return store_delete_many(table->store, job->locations, job->object_count, DELETE_IN_ANY_ORDER,
                             err);
}

varve_status derived_refresh_head(struct table *table, bool routine, varve_error *err)
{
    struct table_state *state;

    if (!table->catalog->lists_versions || table->draft)
        return VARVE_OK;
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    struct head_job job = {.last = memo_get(state->memo, MEMO_HEAD), .routine = routine};
    const bool is_wanted = atomic_exchange(&state->memo->stored_after_head, false) ||
                           store_is_remote(state->metadata->location);
    const bool is_stale = !job.last || job.last->version != state->version;
    table_state_release(state);

    const varve_status rc =
        !routine || (is_wanted && is_stale) ? run_job(table, &job, err) : VARVE_OK;
    job_reset(&job);
    if (rc != VARVE_OK)
        error_prefix(err, "write the head of %s", table->name);
    /* Others have committed since, and cleaned up. The head is theirs to write. */
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}
