#include "store/backend.h"

#include <pthread.h>

#include "base/limits.h"
#include "base/mem.h"
#include "store/location.h"

struct entry {
    char *location;
    struct buf data;
    int64_t modified_us;
};

struct memory {
    struct backend backend;
    const struct runtime *runtime;
    pthread_mutex_t lock;
    struct entry *entries; /* Sorted by location. */
    size_t count;
    size_t capacity;
};

struct memory_writer {
    struct store_writer writer;
    struct buf data;
};

static struct memory *lock(struct backend *backend)
{
    struct memory *memory = (struct memory *)backend;

    pthread_mutex_lock(&memory->lock);
    return memory;
}

static varve_status unlock(struct memory *memory, varve_status rc)
{
    pthread_mutex_unlock(&memory->lock);
    return rc;
}

static size_t first_not_before(const struct memory *memory, const char *location)
{
    size_t low = 0;
    size_t high = memory->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (strcmp(memory->entries[middle].location, location) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *find(const struct memory *memory, const char *location)
{
    const size_t index = first_not_before(memory, location);

    if (index == memory->count || strcmp(memory->entries[index].location, location) != 0)
        return NULL;
    return &memory->entries[index];
}

static varve_status missing(const char *location, varve_error *err)
{
    return error_set(err, VARVE_NOT_FOUND, "%s does not exist", location);
}

static varve_status get(const struct memory *memory, struct store_read *read, varve_error *err)
{
    const struct entry *entry = find(memory, read->location);

    read->found = entry != NULL;
    if (!entry)
        return read->if_present ? VARVE_OK : missing(read->location, err);

    const size_t start = MIN(read->offset, entry->data.length);
    const size_t left = entry->data.length - start;
    const size_t length = read->length ? MIN(read->length, left) : left;
    if (length > LIMIT_BLOCK_BYTES)
        return backend_too_large(read->location, err);
    return buf_append(read->data, entry->data.data + start, length, err);
}

static varve_status list(const struct memory *memory, struct store_read *read, varve_error *err)
{
    struct slice last_folder = {0};
    char *start;

    TRY(location_join(read->location, read->name_prefix, &start, err));
    const size_t start_length = strlen(start);
    const size_t name_offset = start_length - strlen(read->name_prefix);
    varve_status rc = VARVE_OK;

    for (size_t i = first_not_before(memory, start); i < memory->count && rc == VARVE_OK; i++) {
        const struct entry *entry = &memory->entries[i];
        if (strncmp(entry->location, start, start_length) != 0)
            break;

        struct slice name = slice_of_text(entry->location + name_offset);
        struct store_object object = {.size = entry->data.length,
                                      .modified_us = entry->modified_us};
        const uint8_t *slash = memchr(name.data, '/', name.length);
        if (slash && !read->recursive) {
            name.length = (size_t)(slash - name.data);
            if (slice_equal(name, last_folder))
                continue;
            last_folder = name;
            object = (struct store_object){.is_folder = true};
        }
        rc = listing_add(read->listing, read->location, name, object, err);
    }
    mem_free(start);
    return rc;
}

static varve_status memory_read(struct backend *backend, struct store_read *reads, size_t count,
                                varve_error *err)
{
    struct memory *memory = lock(backend);
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < count && rc == VARVE_OK; i++)
        rc = reads[i].listing ? list(memory, &reads[i], err) : get(memory, &reads[i], err);
    return unlock(memory, rc);
}

static varve_status memory_stat(struct backend *backend, const char *location,
                                struct store_object *out, varve_error *err)
{
    struct memory *memory = lock(backend);
    const struct entry *entry = find(memory, location);

    if (!entry)
        return unlock(memory, missing(location, err));
    out->size = entry->data.length;
    out->modified_us = entry->modified_us;
    return unlock(memory, VARVE_OK);
}

static varve_status memory_file_read(struct store_file *file, uint64_t offset, size_t length,
                                     void *out, varve_error *err)
{
    struct memory *memory = lock(file->backend);
    const struct entry *entry = find(memory, file->location);

    if (!entry)
        return unlock(memory, missing(file->location, err));
    if (offset + length > entry->data.length)
        return unlock(memory, backend_ends_early(file->location, offset + length, err));
    memcpy(out, entry->data.data + offset, length);
    return unlock(memory, VARVE_OK);
}

static varve_status insert(struct memory *memory, const char *location, struct entry **out,
                           varve_error *err)
{
    TRY(MEM_GROW(memory->entries, memory->capacity, memory->count + 1, err));
    char *copy = mem_strdup(location);
    if (!copy)
        return error_no_memory(err);

    const size_t index = first_not_before(memory, location);
    *out = &memory->entries[index];
    memmove(*out + 1, *out, (memory->count++ - index) * sizeof **out);
    **out = (struct entry){.location = copy};
    return VARVE_OK;
}

static varve_status put(struct backend *backend, const char *location, struct slice data,
                        bool only_if_absent, varve_error *err)
{
    const int64_t now_us = runtime_now_us(((struct memory *)backend)->runtime);
    struct buf copy = {0};

    TRY(buf_append(&copy, data.data, data.length, err));
    struct memory *memory = lock(backend);
    struct entry *entry = find(memory, location);
    varve_status rc = VARVE_OK;

    if (!entry)
        rc = insert(memory, location, &entry, err);
    else if (only_if_absent)
        rc = error_set(err, VARVE_EXISTS, "%s exists already", location);

    if (rc == VARVE_OK) {
        buf_reset(&entry->data);
        entry->data = copy;
        entry->modified_us = now_us;
    } else {
        buf_reset(&copy);
    }
    return unlock(memory, rc);
}

static varve_status memory_replace(struct backend *backend, const char *location, struct slice data,
                                   varve_error *err)
{
    return put(backend, location, data, false, err);
}

static varve_status memory_create(struct backend *backend, const char *location, struct slice data,
                                  const char *const *needed, size_t needed_count, varve_error *err)
{
    (void)needed;
    (void)needed_count;
    return put(backend, location, data, true, err);
}

static varve_status memory_writer_write(struct store_writer *writer, struct slice data,
                                        varve_error *err)
{
    return buf_append(&((struct memory_writer *)writer)->data, data.data, data.length, err);
}

static varve_status memory_writer_finish(struct store_writer *writer, varve_error *err)
{
    const struct slice data = buf_slice(&((struct memory_writer *)writer)->data);

    return put(writer->backend, writer->location, data, false, err);
}

static void memory_writer_close(struct store_writer *writer)
{
    buf_reset(&((struct memory_writer *)writer)->data);
}

static void entry_reset(struct entry *entry)
{
    mem_free(entry->location);
    buf_reset(&entry->data);
}

static varve_status memory_remove(struct backend *backend, const char *location, varve_error *err)
{
    struct memory *memory = lock(backend);
    struct entry *entry = find(memory, location);

    (void)err;
    if (entry) {
        entry_reset(entry);
        memory->count--;
        memmove(entry, entry + 1,
                (size_t)(memory->entries + memory->count - entry) * sizeof *entry);
    }
    return unlock(memory, VARVE_OK);
}

static void memory_destroy(struct backend *backend)
{
    struct memory *memory = (struct memory *)backend;

    for (size_t i = 0; i < memory->count; i++)
        entry_reset(&memory->entries[i]);
    mem_free(memory->entries);
    pthread_mutex_destroy(&memory->lock);
    mem_free(memory);
}

varve_status memory_backend_new(const struct runtime *runtime, struct backend **out,
                                varve_error *err)
{
    static const struct backend_methods methods = {
        .destroy = memory_destroy,
        .read = memory_read,
        .stat = memory_stat,
        .file_bytes = sizeof(struct store_file),
        .file_read = memory_file_read,
        .writer_bytes = sizeof(struct memory_writer),
        .writer_write = memory_writer_write,
        .writer_finish = memory_writer_finish,
        .writer_close = memory_writer_close,
        .replace = memory_replace,
        .create = memory_create,
        .remove = memory_remove,
    };
    struct memory *memory;

    TRY(MEM_NEW(memory, 1, err));
    memory->backend.methods = &methods;
    memory->runtime = runtime;
    pthread_mutex_init(&memory->lock, NULL);
    *out = &memory->backend;
    return VARVE_OK;
}
