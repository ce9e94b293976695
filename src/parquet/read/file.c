#include "parquet/read/file.h"

#include "base/limits.h"
#include "base/mem.h"

/* How much of a file's end is read in the hope that it holds the whole footer. */
#define LOCAL_TAIL_GUESS (4 * KIB)
#define REMOTE_TAIL_GUESS (64 * KIB)

static uint64_t tail_offset(const struct parquet_file *file)
{
    return file->size - file->tail.length;
}

static varve_status get_handle(struct parquet_file *file, struct store_file **out, varve_error *err)
{
    struct store_file *opened = NULL;

    *out = atomic_load(&file->handle);
    if (*out)
        return VARVE_OK;
    TRY(store_file_open(file->store, file->location, file->size, &opened, err));
    if (atomic_compare_exchange_strong(&file->handle, out, opened))
        *out = opened;
    else
        store_file_close(opened);
    return VARVE_OK;
}

varve_status file_read(struct parquet_file *file, struct extent extent, struct buf *out,
                       varve_error *err)
{
    struct store_file *handle = NULL;

    if (extent.offset > file->size || extent.length > file->size - extent.offset)
        return error_corrupt(err, "an offset points outside the file");
    if (extent.length > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "a footer, index or page is larger than %zu MiB",
                         LIMIT_BLOCK_BYTES / MIB);

    buf_clear(out);
    if (extent.offset >= tail_offset(file) && file->tail.length)
        return buf_append(out, file->tail.data + (extent.offset - tail_offset(file)), extent.length,
                          err);
    TRY(buf_resize(out, extent.length, err));
    TRY(get_handle(file, &handle, err));
    return store_file_read(handle, extent.offset, extent.length, out->data, err);
}

struct cache_key file_cache_key(const struct parquet_file *file, enum cache_kind kind,
                                uint64_t part, const struct type *type)
{
    struct cache_key key = file->key;

    /* What a column converts to depends on the kind of the wanted type alone. */
    key.kind = kind;
    key.part = part << 8 | (type ? type->kind + 1 : 0);
    return key;
}

static varve_status read_last(struct parquet_file *file, uint64_t length, struct buf *out,
                              varve_error *err)
{
    return file_read(file, (struct extent){file->size - length, length}, out, err);
}

static varve_status read_footer(struct parquet_file *file, struct buf *end, varve_error *err)
{
    if (file->size < PARQUET_MAGIC_BYTES + PARQUET_TAIL_BYTES)
        return error_corrupt(err, "too short to be a Parquet file");

    size_t guess = PARQUET_TAIL_BYTES;
    if (file->tail.length < PARQUET_TAIL_BYTES)
        guess = store_is_remote(file->location) ? REMOTE_TAIL_GUESS : LOCAL_TAIL_GUESS;
    TRY(read_last(file, MIN(guess, file->size), end, err));

    const uint8_t *magic = end->data + end->length - PARQUET_MAGIC_BYTES;
    if (memcmp(magic, PARQUET_MAGIC_ENCRYPTED, PARQUET_MAGIC_BYTES) == 0)
        return error_set(err, VARVE_UNSUPPORTED, "encrypted Parquet files are not supported");
    if (memcmp(magic, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) != 0)
        return error_corrupt(err, "not a Parquet file, or truncated: it does not end in PAR1");

    const uint64_t length = load_u32(end->data + end->length - PARQUET_TAIL_BYTES);
    const uint64_t needed = length + PARQUET_TAIL_BYTES;
    if (needed > file->size - PARQUET_MAGIC_BYTES)
        return error_corrupt(err, "the footer is longer than the file");
    if (needed > end->length)
        TRY(read_last(file, needed, end, err));
    return footer_parse(slice_of(end->data + end->length - needed, length), file->size - needed,
                        &file->footer, err);
}

static varve_status load_footer(struct parquet_file *file, varve_error *err)
{
    struct buf end = {0};

    file->footer = (struct footer *)cache_find(file->cache, &file->key);
    if (file->footer)
        return VARVE_OK;

    const varve_status rc = read_footer(file, &end, err);
    if (rc == VARVE_OK)
        cache_add(file->cache, &file->key, &file->footer->item,
                  sizeof *file->footer + file->footer->arena.bytes);
    buf_reset(&end);
    return rc;
}

static varve_status load_schema(struct parquet_file *file,
                                const struct parquet_read_options *options, varve_error *err)
{
    TRY(load_footer(file, err));
    file->schema = file->footer->schema.type;
    file->has_ids = file->footer->schema.has_ids;
    if (!file->has_ids && options->assign_ids) {
        TRY(type_copy(&file->arena, &file->footer->schema.type, &file->schema, err));
        options->assign_ids(options->assign_ids_context, &file->schema);
        file->has_ids = true;
    }
    return VARVE_OK;
}

/* The store's own errors name the location already. */
static void name_file(const char *location, varve_error *err)
{
    if (err && !strstr(err->message, location))
        error_prefix(err, "%s", location);
}

varve_status parquet_file_open(struct store *store, const struct runtime *runtime,
                               const char *location, uint64_t size,
                               const struct parquet_read_options *options,
                               struct parquet_file **out, varve_error *err)
{
    static const struct parquet_read_options defaults;
    struct parquet_file *file = NULL;
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (!options)
        options = &defaults;
    TRY_DONE(MEM_NEW(file, 1, err));
    file->store = store;
    file->runtime = runtime;
    file->size = size;
    file->tail = options->tail;
    file->cache = options->uncached ? NULL : runtime->cache;
    file->key = cache_key_of(location, size, CACHE_PARQUET_FOOTER);
    file->location = mem_strdup(location);
    if (!file->location)
        rc = error_no_memory(err);
    else if (file->tail.length > size)
        rc = error_corrupt(err, "the copy of its end is longer than the file");
    else
        rc = load_schema(file, options, err);

done:
    if (rc == VARVE_OK) {
        *out = file;
    } else {
        name_file(location, err);
        parquet_file_close(file);
    }
    return rc;
}

varve_status parquet_file_open_memory(const struct runtime *runtime, const char *name,
                                      struct slice bytes, struct parquet_file **out,
                                      varve_error *err)
{
    const struct parquet_read_options options = {.tail = bytes, .uncached = true};

    return parquet_file_open(NULL, runtime, name, bytes.length, &options, out, err);
}

void parquet_file_close(struct parquet_file *file)
{
    if (!file)
        return;
    if (file->handle)
        store_file_close(file->handle);
    cache_item_release((struct cache_item *)file->footer);
    arena_reset(&file->arena);
    mem_free(file->location);
    mem_free(file);
}

varve_status file_column_status(const struct parquet_file *file, const struct field *column,
                                varve_status status, varve_error *err)
{
    if (status != VARVE_OK) {
        error_prefix(err, "column \"%s\"", column->name);
        name_file(file->location, err);
    }
    return status;
}

int file_find_field(const struct parquet_file *file, const struct type *parent,
                    const struct field *wanted)
{
    /* One of the file's own fields is itself, even among others of the same name or id. */
    const uintptr_t distance = (uintptr_t)wanted - (uintptr_t)parent->fields;
    if (distance < parent->field_count * sizeof *wanted)
        return (int)(distance / sizeof *wanted);

    if (file->has_ids && wanted->id != FIELD_ID_NONE)
        return type_find_id(parent, wanted->id);
    return type_find_name(parent, wanted->name);
}

const struct type *parquet_file_schema(const struct parquet_file *file)
{
    return &file->schema;
}

bool parquet_file_has_ids(const struct parquet_file *file)
{
    return file->has_ids;
}

varve_status parquet_file_read_as(struct parquet_file *file, size_t position,
                                  const struct field *field, varve_error *err)
{
    const struct type shared = file->schema;

    TRY(type_copy(&file->arena, &shared, &file->schema, err));
    file->schema.fields[position].id = field->id;
    file->schema.fields[position].type = field->type;
    return VARVE_OK;
}

bool parquet_file_ids_are_stored(const struct parquet_file *file)
{
    return file->footer->schema.has_ids;
}

bool parquet_file_has_column(const struct parquet_file *file, const struct field *wanted)
{
    return file_find_field(file, &file->schema, wanted) >= 0;
}

bool parquet_file_metadata(const struct parquet_file *file, const char *key, struct slice *value)
{
    for (size_t i = 0; i < file->footer->metadata_count; i++) {
        if (slice_equal(file->footer->metadata[i].key, slice_of_text(key))) {
            *value = file->footer->metadata[i].value;
            return true;
        }
    }
    return false;
}

uint64_t parquet_file_rows(const struct parquet_file *file)
{
    return file->footer->rows;
}

size_t parquet_file_group_count(const struct parquet_file *file)
{
    return file->footer->group_count;
}

struct row_range parquet_file_group(const struct parquet_file *file, size_t group)
{
    return file->footer->groups[group].rows;
}

varve_status file_add_range(const struct parquet_file *file, struct extent extent,
                            struct parquet_byte_ranges *ranges, varve_error *err)
{
    if (!extent.length || extent.offset >= tail_offset(file))
        return VARVE_OK;

    struct store_range *last = ranges->count ? &ranges->ranges[ranges->count - 1] : NULL;
    if (last && last->location == file->location && extent.offset >= last->offset &&
        extent.offset <= last->offset + last->length) {
        last->length = MAX(last->length, extent_end(extent) - last->offset);
        return VARVE_OK;
    }
    TRY(MEM_GROW(ranges->ranges, ranges->capacity, ranges->count + 1, err));
    ranges->ranges[ranges->count++] =
        (struct store_range){file->location, file->size, extent.offset, extent.length};
    return VARVE_OK;
}

varve_status parquet_file_index_range(const struct parquet_file *file,
                                      struct parquet_byte_ranges *out, varve_error *err)
{
    return file_add_range(file, file->footer->indexes, out, err);
}

varve_status parquet_file_read_tail(struct parquet_file *file, struct buf *out, varve_error *err)
{
    const struct footer *footer = file->footer;

    return read_last(
        file, file->size - (footer->indexes.length ? footer->indexes.offset : footer->offset), out,
        err);
}

void parquet_byte_ranges_reset(struct parquet_byte_ranges *ranges)
{
    mem_free(ranges->ranges);
    *ranges = (struct parquet_byte_ranges){0};
}
