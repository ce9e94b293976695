/* Manifest lists: reading, making and writing. */
#include <inttypes.h>

#include "avro/container.h"
#include "avro/encode.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/manifest/format.h"
#include "iceberg/single_value.h"

struct bounds partition_summary_bounds(const struct partition_summary *summary,
                                       const struct type *type)
{
    return (struct bounds){
        .lower = single_value_decode(type, summary->lower),
        .upper = single_value_decode(type, summary->upper),
        .value_count = -1,
        .null_count = summary->contains_null ? -1 : 0,
        .nan_count = summary->may_contain_nan && type_is_floating(type) ? -1 : 0,
    };
}

static void list_destroy(struct cache_item *item)
{
    struct manifest_list *list = (struct manifest_list *)item;

    arena_reset(&list->arena);
    mem_free(list);
}

void manifest_list_release(const struct manifest_list *list)
{
    cache_item_release((struct cache_item *)list);
}

static varve_status list_new(size_t count, struct manifest_list **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, list_destroy);
    (*out)->count = count;
    return ARENA_NEW(&(*out)->arena, (*out)->files, count, err);
}

static struct partition_summary read_summary(struct avro_decoder *in, const struct avro_type *type)
{
    struct partition_summary summary = {.contains_null = true, .may_contain_nan = true};
    const struct avro_type *record = avro_read_record(in, type);

    for (size_t i = 0; i < record->field_count; i++) {
        const struct avro_field *field = &record->fields[i];

        if (field->id == ID_CONTAINS_NULL)
            summary.contains_null = avro_read_integer(in, field->type, true);
        else if (field->id == ID_CONTAINS_NAN)
            summary.may_contain_nan = avro_read_integer(in, field->type, true);
        else if (field->id == ID_SUMMARY_LOWER)
            summary.lower = avro_read_bytes(in, field->type);
        else if (field->id == ID_SUMMARY_UPPER)
            summary.upper = avro_read_bytes(in, field->type);
        else
            avro_skip(in, field->type);
    }
    return summary;
}

static void read_summaries(struct manifest_decoder *decoder, const struct avro_type *type,
                           struct manifest_file *file)
{
    const struct avro_type *item = avro_read_array(&decoder->in, type);

    if (!item)
        return;

    const size_t count = avro_count_items(&decoder->in, item);
    struct partition_summary *summaries = manifest_decoder_alloc(decoder, count, sizeof *summaries);
    file->partitions = summaries;
    file->partition_count = 0;
    for (size_t left = 0; avro_next_item(&decoder->in, &left) && file->partition_count < count;)
        summaries[file->partition_count++] = read_summary(&decoder->in, item);
}

static int64_t *count_field(struct manifest_file *file, int32_t id)
{
    switch (id) {
    case ID_MANIFEST_LENGTH:
        return &file->size;
    case ID_MANIFEST_SEQUENCE_NUMBER:
        return &file->sequence_number;
    case ID_MIN_SEQUENCE_NUMBER:
        return &file->min_sequence_number;
    case ID_ADDED_FILES:
        return &file->added_files;
    case ID_EXISTING_FILES:
        return &file->existing_files;
    case ID_DELETED_FILES:
        return &file->deleted_files;
    case ID_ADDED_ROWS:
        return &file->added_rows;
    case ID_EXISTING_ROWS:
        return &file->existing_rows;
    case ID_DELETED_ROWS:
        return &file->deleted_rows;
    case ID_MANIFEST_FIRST_ROW_ID:
        return &file->first_row_id;
    default:
        return NULL;
    }
}

static void read_file(struct manifest_decoder *decoder, const struct avro_type *schema,
                      struct manifest_file *file)
{
    struct avro_decoder *in = &decoder->in;
    const struct avro_type *record = avro_read_record(in, schema);
    int32_t content = 0;

    *file = (struct manifest_file){.size = -1, .spec_id = -1, .added_snapshot_id = SNAPSHOT_NONE};
    file->added_files = file->existing_files = file->deleted_files = -1;
    file->added_rows = file->existing_rows = file->deleted_rows = -1;
    file->first_row_id = ROW_ID_NONE;

    for (size_t i = 0; i < record->field_count; i++) {
        const struct avro_field *field = &record->fields[i];
        int64_t *count = count_field(file, field->id);

        if (count)
            *count = manifest_read_count(decoder, field->type);
        else if (field->id == ID_MANIFEST_PATH)
            file->location = manifest_read_text(decoder, field->type);
        else if (field->id == ID_SPEC_ID)
            file->spec_id = manifest_read_int32(decoder, field->type, -1);
        else if (field->id == ID_MANIFEST_CONTENT)
            content = manifest_read_int32(decoder, field->type, 0);
        else if (field->id == ID_ADDED_SNAPSHOT_ID)
            file->added_snapshot_id = avro_read_integer(in, field->type, SNAPSHOT_NONE);
        else if (field->id == ID_PARTITIONS)
            read_summaries(decoder, field->type, file);
        else if (field->id == ID_MANIFEST_KEY_METADATA)
            file->key_metadata = avro_read_bytes(in, field->type);
        else
            avro_skip(in, field->type);
    }

    file->holds_deletes = content == 1;
    file->sequence_number = MAX(file->sequence_number, 0);
    file->min_sequence_number = MAX(file->min_sequence_number, 0);
    if (!file->location || file->size < 0 || file->spec_id < 0)
        avro_fail(in, "a record lacks its path, length or spec, or the schema lacks field ids");
    if (content != 0 && content != 1)
        avro_fail(in, "a manifest holds neither data nor deletes");
}

varve_status manifest_list_parse(struct slice bytes, const char *location,
                                 struct manifest_list **out, varve_error *err)
{
    struct manifest_list *list = NULL;
    struct manifest_decoder decoder;
    struct avro_file avro;
    varve_status rc;

    *out = NULL;
    TRY_DONE(avro_file_parse(bytes, &avro, err));
    TRY_DONE(manifest_check_record_count(&avro, err));
    TRY_DONE(list_new(avro.record_count, &list, err));
    TRY_DONE(manifest_decoder_init(&decoder, &list->arena, avro.records, err));
    for (size_t i = 0; i < list->count && !decoder.in.problem; i++)
        read_file(&decoder, avro.schema, &list->files[i]);
    TRY_DONE(manifest_decoder_finish(&decoder, err));
    *out = list;
    list = NULL;

done:
    if (rc != VARVE_OK)
        error_prefix(err, "manifest list %s", location);
    manifest_list_release(list);
    avro_file_reset(&avro);
    return rc;
}

static struct cache_key list_key(const struct snapshot *snapshot)
{
    struct cache_key key = cache_key_of(snapshot->manifest_list, 0, CACHE_MANIFEST_LIST);

    key.part = (uint64_t)snapshot->sequence_number;
    return key;
}

void manifest_list_remember(struct cache *cache, const struct snapshot *snapshot,
                            struct manifest_list *list)
{
    const struct cache_key key = list_key(snapshot);

    cache_add(cache, &key, &list->item, sizeof *list + list->arena.bytes);
}

static varve_status parse_and_remember(struct cache *cache, const struct snapshot *snapshot,
                                       struct slice bytes, struct manifest_list **out,
                                       varve_error *err)
{
    struct manifest_list *list;

    TRY(manifest_list_parse(bytes, snapshot->manifest_list, &list, err));

    /* An Avro file that was cut right after its header is still a valid one. */
    if (!list->count && snapshot_summary_count(snapshot, "total-data-files") > 0) {
        manifest_list_release(list);
        return error_set(err, VARVE_CORRUPT, "manifest list %s is empty, but its snapshot is not",
                         snapshot->manifest_list);
    }
    manifest_list_remember(cache, snapshot, list);
    *out = list;
    return VARVE_OK;
}

varve_status manifest_list_load(struct store *store, struct cache *cache,
                                const struct snapshot *snapshot, struct manifest_list **out,
                                varve_error *err)
{
    struct buf bytes = {0};

    *out = NULL;
    if (!snapshot->manifest_list)
        return error_set(err, VARVE_UNSUPPORTED,
                         "snapshot %" PRId64 " has no manifest list, which is not supported",
                         snapshot->id);

    const struct cache_key key = list_key(snapshot);
    *out = (struct manifest_list *)cache_find(cache, &key);
    if (*out)
        return VARVE_OK;

    varve_status rc = store_get(store, snapshot->manifest_list, &bytes, err);
    if (rc == VARVE_OK)
        rc = parse_and_remember(cache, snapshot, buf_slice(&bytes), out, err);
    buf_reset(&bytes);
    return rc;
}

static bool is_cached(struct cache *cache, const struct snapshot *snapshot)
{
    const struct cache_key key = list_key(snapshot);
    struct cache_item *item = cache_find(cache, &key);
    const bool found = item != NULL;

    cache_item_release(item);
    return found;
}

void manifest_lists_prefetch(struct store *store, struct cache *cache,
                             const struct snapshot *const *snapshots, size_t count)
{
    for (size_t next = 0; cache && next < count;) {
        const struct snapshot *missing[FETCH_TOGETHER];
        const char *locations[FETCH_TOGETHER];
        struct buf bytes[FETCH_TOGETHER] = {0};
        size_t wanted = 0;

        for (; next < count && wanted < FETCH_TOGETHER; next++) {
            if (!snapshots[next]->manifest_list || is_cached(cache, snapshots[next]))
                continue;
            missing[wanted] = snapshots[next];
            locations[wanted++] = snapshots[next]->manifest_list;
        }

        const bool fetched =
            wanted && store_get_many(store, locations, bytes, wanted, NULL) == VARVE_OK;
        for (size_t i = 0; i < wanted; i++) {
            struct manifest_list *list = NULL;
            if (fetched)
                status_ignore(
                    parse_and_remember(cache, missing[i], buf_slice(&bytes[i]), &list, NULL));
            manifest_list_release(list);
            buf_reset(&bytes[i]);
        }
    }
}

static varve_status keep_file(struct arena *arena, struct manifest_file *file, varve_error *err)
{
    struct partition_summary *summaries;

    TRY(ARENA_NEW(arena, summaries, file->partition_count, err));
    for (size_t i = 0; i < file->partition_count; i++) {
        summaries[i] = file->partitions[i];
        TRY(slice_keep(arena, &summaries[i].lower, err));
        TRY(slice_keep(arena, &summaries[i].upper, err));
    }
    file->partitions = summaries;
    TRY(slice_keep(arena, &file->key_metadata, err));
    file->location = arena_strdup(arena, file->location);
    return file->location ? VARVE_OK : error_no_memory(err);
}

varve_status manifest_list_new(const struct snapshot *snapshot, const struct manifest_file *files,
                               size_t count, struct manifest_list **out, varve_error *err)
{
    struct manifest_list *list = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(list_new(count, &list, err));
    for (size_t i = 0; i < count; i++) {
        struct manifest_file *file = &list->files[i];

        *file = files[i];
        if (file->sequence_number == SEQUENCE_PENDING)
            file->sequence_number = snapshot->sequence_number;
        if (file->min_sequence_number == SEQUENCE_PENDING)
            file->min_sequence_number = snapshot->sequence_number;
        TRY_DONE(keep_file(&list->arena, file, err));
    }
    *out = list;
    list = NULL;

done:
    manifest_list_release(list);
    return rc;
}

varve_status manifest_list_number_rows(struct manifest_list *list, struct snapshot *snapshot,
                                       int64_t lowest, varve_error *err)
{
    int64_t next = MAX(snapshot->first_row_id, lowest);

    if (snapshot->first_row_id == ROW_ID_NONE)
        return VARVE_OK;
    for (size_t i = 0; i < list->count; i++) {
        struct manifest_file *file = &list->files[i];

        if (file->holds_deletes || file->first_row_id != ROW_ID_NONE)
            continue;
        file->first_row_id = next;
        if (__builtin_add_overflow(next, MAX(file->added_rows, 0), &next) ||
            __builtin_add_overflow(next, MAX(file->existing_rows, 0), &next))
            return error_set(err, VARVE_LIMIT, "the table has run out of row ids");
    }
    snapshot->added_rows = next - snapshot->first_row_id;
    return VARVE_OK;
}

static void put_summaries(const struct manifest_file *file, struct buf *out)
{
    avro_put_optional(out, true);
    avro_put_long(out, (int64_t)file->partition_count);
    for (size_t i = 0; i < file->partition_count; i++) {
        const struct partition_summary *summary = &file->partitions[i];

        buf_put_byte(out, summary->contains_null);
        avro_put_optional(out, true);
        buf_put_byte(out, summary->may_contain_nan);
        avro_put_optional_bytes(out, summary->lower);
        avro_put_optional_bytes(out, summary->upper);
    }
    avro_put_end(out);
}

static varve_status put_file(const struct manifest_file *file, bool is_v3, struct buf *out,
                             varve_error *err)
{
    const int64_t counts[] = {file->added_files, file->existing_files, file->deleted_files,
                              file->added_rows,  file->existing_rows,  file->deleted_rows};

    avro_put_text(out, file->location);
    avro_put_long(out, file->size);
    avro_put_long(out, file->spec_id);
    avro_put_long(out, file->holds_deletes);
    avro_put_long(out, file->sequence_number);
    avro_put_long(out, file->min_sequence_number);
    avro_put_long(out, file->added_snapshot_id);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] < 0)
            return error_set(err, VARVE_UNSUPPORTED,
                             "manifest %s is listed without the counts that format version 2 needs",
                             file->location);
        avro_put_long(out, counts[i]);
    }

    /* An empty array would tell other engines that the spec has no fields. */
    if (file->partition_count)
        put_summaries(file, out);
    else
        avro_put_optional(out, false);
    avro_put_optional_bytes(out, file->key_metadata);
    if (is_v3)
        avro_put_optional_count(out, file->first_row_id);
    return buf_check(out, err);
}

static struct slice number_text(int64_t value, char text[NUMBER_TEXT_SIZE])
{
    return slice_of(text, int64_format(value, text));
}

varve_status manifest_list_encode(const struct snapshot *snapshot, const struct manifest_list *list,
                                  struct buf *out, varve_error *err)
{
    const bool is_v3 = snapshot->first_row_id != ROW_ID_NONE;
    char texts[4][NUMBER_TEXT_SIZE];
    const struct avro_property properties[] = {
        {"format-version", slice_of_text(is_v3 ? "3" : "2")},
        {"snapshot-id", number_text(snapshot->id, texts[0])},
        {"sequence-number", number_text(snapshot->sequence_number, texts[1])},
        {"parent-snapshot-id", snapshot->parent_id == SNAPSHOT_NONE
                                   ? slice_of_text("null")
                                   : number_text(snapshot->parent_id, texts[2])},
        {"first-row-id", number_text(snapshot->first_row_id, texts[3])},
    };
    struct avro_draft draft = {.properties = properties,
                               .property_count = COUNT_OF(properties) - !is_v3};
    struct buf schema = {0};
    struct buf records = {0};
    varve_status rc;

    for (size_t i = 0; i < list->count; i++)
        TRY_DONE(put_file(&list->files[i], is_v3, &records, err));
    manifest_list_schema_put(is_v3, &schema);
    TRY_DONE(buf_check(&schema, err));
    draft.schema = buf_slice(&schema);
    draft.records = buf_slice(&records);
    draft.record_count = list->count;
    rc = avro_file_encode(&draft, out, err);

done:
    buf_reset(&schema);
    buf_reset(&records);
    return rc;
}
