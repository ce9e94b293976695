#include "stream/registry.h"

#include "base/suggest.h"

#define FORMAT_VERSION 1
#define MOST_TRIES 100
#define COMMITS_BETWEEN_EXPIRIES 32

void registry_reset(struct registry *registry)
{
    varve_table_close(registry->table);
    registry->table = NULL;
}

varve_status registry_set(json_t *object, const char *key, json_t *value, varve_error *err)
{
    return json_object_set_new(object, key, value) == 0 ? VARVE_OK : error_no_memory(err);
}

varve_status registry_child(json_t *object, const char *key, json_t **out, varve_error *err)
{
    if (!json_is_object(json_object_get(object, key)))
        TRY(registry_set(object, key, json_object(), err));
    *out = json_object_get(object, key);
    return VARVE_OK;
}

varve_status registry_find(json_t *bindings, const char *name, json_t **out, varve_error *err)
{
    struct suggestion nearest = {.typed = name};
    const char *known;
    json_t *value;

    *out = json_object_get(bindings, name);
    if (*out)
        return VARVE_OK;
    json_object_foreach(bindings, known, value) suggest_consider(&nearest, known);
    return error_set(err, VARVE_NOT_FOUND, "there is no binding '%s'%s", name,
                     suggest_hint(&nearest));
}

void table_tidy_history(varve_table *table, int64_t commits)
{
    const varve_maintain_options options = {
        .struct_size = sizeof options, .skip_retention = true, .skip_compaction = true};

    if (commits % COMMITS_BETWEEN_EXPIRIES == 0)
        status_ignore(varve_table_maintain(table, &options, NULL, NULL));
}

/* NULL while the lake has never had an entry. */
static varve_status read_text(struct registry *registry, char **text, varve_error *err)
{
    varve_status rc = VARVE_OK;

    *text = NULL;
    if (!registry->table)
        rc = varve_table_open(registry->lake, registry->table_name, &registry->table, err);
    if (rc == VARVE_OK)
        rc = varve_table_bookmark(registry->table, registry->name, text, err);
    if (rc != VARVE_NOT_FOUND)
        return rc;
    registry_reset(registry);
    return VARVE_OK;
}

/* The caller releases `*root` whatever happens. */
static varve_status parse(const struct registry *registry, const char *text, json_t **root,
                          json_t **bindings, varve_error *err)
{
    *root = text ? NULL : json_pack("{si}", "version", FORMAT_VERSION);
    if (text)
        TRY(json_parse(slice_of_text(text), root, err));
    if (!*root)
        return error_no_memory(err);
    if (json_integer_value(json_object_get(*root, "version")) != FORMAT_VERSION)
        return error_set(err, VARVE_UNSUPPORTED, "a later version of Varve wrote %s",
                         registry->table_name);
    return registry_child(*root, registry->name, bindings, err);
}

varve_status registry_read(struct registry *registry, json_t **bindings, varve_error *err)
{
    json_t *root = NULL;
    json_t *found;
    char *text;

    *bindings = NULL;
    TRY(read_text(registry, &text, err));

    const varve_status rc = parse(registry, text, &root, &found, err);
    if (rc == VARVE_OK)
        *bindings = json_incref(found);
    json_decref(root);
    varve_free(text);
    return rc;
}

static varve_status make_table(struct registry *registry, varve_error *err)
{
    const varve_create_options create = {
        .struct_size = sizeof create, .schema_text = "unused:boolean", .if_not_exists = true};

    if (registry->table)
        return VARVE_OK;
    return varve_table_create(registry->lake, registry->table_name, &create, &registry->table, err);
}

varve_status registry_locate(struct registry *registry, struct arena *arena, const char **out,
                             varve_error *err)
{
    struct json_reader reader = {arena, err};
    json_t *info = NULL;
    char *text;

    TRY(make_table(registry, err));
    TRY(varve_table_info(registry->table, &text, err));
    reader.status = json_parse(slice_of_text(text), &info, err);
    if (reader.status == VARVE_OK)
        *out = json_read_text(&reader, info, "location");
    json_decref(info);
    varve_free(text);
    return reader.status;
}

static varve_status store(struct registry *registry, const char *before, json_t *root,
                          varve_error *err)
{
    const int64_t serial = json_integer_value(json_object_get(root, "serial")) % INT32_MAX + 1;
    struct buf after = {0};
    varve_status rc;

    TRY_DONE(registry_set(root, "serial", json_integer(serial), err));
    json_put_value(&(struct json_writer){.out = &after}, root);
    TRY_DONE(buf_check(&after, err));
    TRY_DONE(make_table(registry, err));

    const varve_commit_options commit = {.struct_size = sizeof commit,
                                         .bookmark = registry->name,
                                         .bookmark_from = before,
                                         .bookmark_to = buf_text(&after)};
    TRY_DONE(varve_table_commit(registry->table, &commit, err));
    table_tidy_history(registry->table, serial);
done:
    buf_reset(&after);
    return rc;
}

static varve_status try_edit(struct registry *registry, registry_edit_fn edit, void *context,
                             bool *lost_race, varve_error *err)
{
    json_t *root = NULL;
    json_t *bindings;
    char *text;
    varve_status rc;

    *lost_race = false;
    TRY_DONE(read_text(registry, &text, err));
    TRY_DONE(parse(registry, text, &root, &bindings, err));
    TRY_DONE(edit(context, bindings, err));
    rc = store(registry, text, root, err);
    *lost_race = rc == VARVE_CONFLICT;
done:
    json_decref(root);
    varve_free(text);
    return rc;
}

varve_status registry_edit(struct registry *registry, registry_edit_fn edit, void *context,
                           varve_error *err)
{
    for (unsigned tries = 1;; tries++) {
        bool lost_race;
        const varve_status rc = try_edit(registry, edit, context, &lost_race, err);

        if (!lost_race || tries == MOST_TRIES)
            return rc;
    }
}
