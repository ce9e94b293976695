#include "write/primary_key.h"

#include <stdlib.h>

#include "column/key.h"

varve_status primary_key_encode(struct key_encoder *encoder, const struct view *view,
                                const struct type *schema, struct vector *columns, size_t rows,
                                varve_error *err)
{
    const struct name_list *key = &view->contract.primary_key;

    TRY(buf_resize(&encoder->columns, key->count * sizeof(struct vector *), err));

    const struct vector **parts = (const struct vector **)encoder->columns.data;
    for (size_t i = 0; i < key->count; i++) {
        struct vector *column = &columns[type_find_name(schema, key->names[i])];

        TRY(vector_flatten(column, err));
        parts[i] = column;
    }
    TRY(vector_ready(&encoder->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
    return key_encode(parts, key->count, rows, &encoder->keys, err);
}

void key_encoder_reset(struct key_encoder *encoder)
{
    vector_reset(&encoder->keys);
    buf_reset(&encoder->columns);
}

static const struct field *key_field(const struct view *view, size_t i)
{
    return &view->schema->fields[type_find_name(view->schema, view->contract.primary_key.names[i])];
}

static varve_status bound_by(const struct view *view, enum predicate_op op, struct slice key,
                             struct arena *arena, struct predicate *out, varve_error *err)
{
    const struct field *first = key_field(view, 0);
    struct vector column = {0};
    struct value *value;
    struct slice part;
    varve_status rc;

    key_split(key, &first, 1, &part);
    TRY(ARENA_NEW(arena, value, 1, err));
    TRY_DONE(vector_init(&column, &first->type, VECTOR_FLAT, err));
    TRY_DONE(key_decode(part, (struct vector *[]){&column}, 1, 1, err));
    *value = vector_get(&column, 0);
    TRY_DONE(value_keep(arena, &first->type, value, err));
    *out = value->is_null ? (struct predicate){0} : predicate_leaf(op, first, value, 1);
done:
    vector_reset(&column);
    return rc;
}

/* The range of the first column, which is what prunes where ids rise with time. */
varve_status primary_key_filter(const struct view *view, const struct intern *keys,
                                struct arena *arena, struct predicate *out, varve_error *err)
{
    struct slice least = intern_key(keys, 0);
    struct slice most = least;
    struct predicate ends[2];

    for (uint32_t id = 1; id < keys->count; id++) {
        const struct slice key = intern_key(keys, id);

        least = slice_compare(key, least) < 0 ? key : least;
        most = slice_compare(key, most) > 0 ? key : most;
    }
    TRY(bound_by(view, PREDICATE_GREATER_EQUAL, least, arena, &ends[0], err));
    TRY(bound_by(view, PREDICATE_LESS_EQUAL, most, arena, &ends[1], err));
    return predicate_conjoin(arena, ends, COUNT_OF(ends), out, err);
}

/* Searching. Keys that outgrow memory are taken in shares, by their hashes. */

struct copy {
    uint32_t key;
    const struct manifest_entry *entry;
    struct row_address address;
};

struct searcher {
    const struct copy_search *search;
    const struct view *view;
    struct type columns;
    const struct manifest_entry **own_files;
    const struct manifest_entry **all_files;
    struct key_encoder encoder;

    /* Of the share in hand: the keys whose hashes have these lowest bits. */
    uint64_t mask;
    uint64_t bits;
    struct intern keys;
    bool is_full;
    struct buf copies;
    struct buf addresses;
};

typedef varve_status row_visitor(struct searcher *self, struct slice key, struct row_address row,
                                 varve_error *err);

static varve_status add_key(struct searcher *self, struct slice key, struct row_address row,
                            varve_error *err)
{
    uint32_t id;

    if (!marks_has(self->search->rows, row) ||
        (self->mask && (key_hash(key) & self->mask) != self->bits))
        return VARVE_OK;
    TRY(intern_add(&self->keys, key, &id, err));
    self->is_full = id > 0 && self->keys.bytes.length + 4 * sizeof(struct copy) * id >
                                  self->view->runtime->memory_limit / 4;
    return VARVE_OK;
}

static varve_status add_copy(struct searcher *self, struct slice key, struct row_address row,
                             varve_error *err)
{
    struct copy copy = {.entry = self->view->files[row.file], .address = row};

    if (!intern_find(&self->keys, key, &copy.key))
        return VARVE_OK;
    return buf_append(&self->copies, &copy, sizeof copy, err);
}

static varve_status visit_rows(struct searcher *self, struct batch_source *source,
                               row_visitor *visit, varve_error *err)
{
    while (!self->is_full) {
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            break;
        TRY(primary_key_encode(&self->encoder, self->view, source->schema, batch->children,
                               batch->length, err));

        const struct vector *address = &batch->children[self->columns.field_count];
        for (size_t i = 0; i < batch->length && !self->is_full; i++) {
            const struct row_address row = {(size_t)vector_get(&address[0], i).integer,
                                            (uint64_t)vector_get(&address[1], i).integer};

            TRY(visit(self, vector_bytes_at(&self->encoder.keys, i), row, err));
        }
    }
    return VARVE_OK;
}

static varve_status scan_keys(struct searcher *self, const struct manifest_entry *const *files,
                              struct predicate filter, row_visitor *visit, varve_error *err)
{
    const struct copy_search *search = self->search;
    const struct scan_request request = {
        self->view, &self->columns, filter, files, self->view->file_count, .stats = search->stats};
    struct batch_source *source;

    TRY(addressed_scan_open(request, search->arena, search->progress, &source, err));

    const varve_status rc = visit_rows(self, source, visit, err);
    source->close(source);
    return rc;
}

static int compare_copies(const void *left, const void *right)
{
    const struct copy *a = left;
    const struct copy *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    if (a->entry != b->entry)
        return view_compare_commits(b->entry, a->entry);
    return a->address.position > b->address.position ? -1 : 1;
}

static varve_status visit_copies(struct searcher *self, varve_error *err)
{
    const size_t count = self->copies.length / sizeof(struct copy);
    struct copy *copies = (struct copy *)self->copies.data;

    if (count <= self->keys.count)
        return VARVE_OK;
    qsort(copies, count, sizeof *copies, compare_copies);
    for (size_t start = 0, end = 0; start < count; start = end) {
        buf_clear(&self->addresses);
        for (; end < count && copies[end].key == copies[start].key; end++)
            TRY(buf_append(&self->addresses, &copies[end].address, sizeof copies->address, err));
        if (end - start > 1)
            TRY(self->search->visit(self->search->context,
                                    (const struct row_address *)self->addresses.data, end - start,
                                    err));
    }
    return VARVE_OK;
}

static varve_status search_share(struct searcher *self, uint64_t mask, uint64_t bits,
                                 varve_error *err)
{
    struct predicate filter = {0};

    self->mask = mask;
    self->bits = bits;
    self->is_full = false;
    intern_clear(&self->keys);
    buf_clear(&self->copies);
    TRY(scan_keys(self, self->own_files, filter, add_key, err));
    if (self->is_full) {
        TRY(search_share(self, 2 * mask + 1, bits, err));
        return search_share(self, 2 * mask + 1, bits | (mask + 1), err);
    }
    if (!self->keys.count)
        return VARVE_OK;
    TRY(primary_key_filter(self->view, &self->keys, self->search->arena, &filter, err));
    TRY(scan_keys(self, self->all_files, filter, add_copy, err));
    return visit_copies(self, err);
}

varve_status primary_key_search(const struct copy_search *search, varve_error *err)
{
    const struct view *view = search->rows->view;
    struct searcher self = {
        search, view, {.kind = TYPE_STRUCT, .field_count = view->contract.primary_key.count}};

    TRY(ARENA_NEW(search->arena, self.columns.fields, self.columns.field_count, err));
    TRY(ARENA_NEW(search->arena, self.own_files, view->file_count, err));
    TRY(ARENA_NEW(search->arena, self.all_files, view->file_count, err));
    for (size_t i = 0; i < self.columns.field_count; i++)
        self.columns.fields[i] = *key_field(view, i);
    for (size_t i = 0; i < view->file_count; i++) {
        if (marks_touch(search->rows, i))
            self.own_files[i] = view->files[i];
        if (self.own_files[i] || rivals_include(search->rivals, view->files[i]))
            self.all_files[i] = view->files[i];
    }

    const varve_status rc = search_share(&self, 0, 0, err);
    buf_reset(&self.addresses);
    buf_reset(&self.copies);
    intern_reset(&self.keys);
    key_encoder_reset(&self.encoder);
    return rc;
}
