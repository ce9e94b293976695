#include "table/views.h"

#include "table/columns.h"
#include "table/evolve.h"
#include "table/settings/settings.h"

#define MOST_TRIES 100

struct view_edit {
    struct view_query *query; /* NULL for a change to a comment. */
    const char *column;
    const char *comment;
    bool must_be_new;
    int64_t now_ms;
};

static varve_status comment_column(json_t *root, const struct view_edit *edit, varve_error *err)
{
    struct view_query query;
    struct arena arena = {0};
    struct field *field;
    varve_status rc;

    TRY_DONE(view_metadata_read(&arena, root, "", &query, err));
    TRY_DONE(columns_find(&query.columns, edit->column, &field, err));
    field->doc = edit->comment;
    rc = view_metadata_set_columns(root, &query.columns, edit->now_ms, err);
done:
    arena_reset(&arena);
    return rc;
}

static varve_status apply_edit(json_t *root, const struct view_edit *edit, varve_error *err)
{
    if (edit->column)
        return comment_column(root, edit, err);
    if (edit->query)
        TRY(view_metadata_set_query(root, edit->query, edit->now_ms, err));
    return view_metadata_set_property(root, PROPERTY_COMMENT, edit->comment, err);
}

static varve_status try_edit(struct catalog *catalog, const char *name,
                             const struct view_edit *edit, varve_error *err)
{
    struct stored_view base = {0};
    json_t *next = NULL;
    varve_status rc =
        edit->must_be_new ? VARVE_NOT_FOUND : catalog->load_view(catalog, name, &base, err);

    if (rc != VARVE_NOT_FOUND || !edit->query)
        TRY_DONE(rc);

    const char *new_name = view_metadata_property(base.root, PROPERTY_DROPPING);
    if (new_name)
        TRY_DONE(error_set(err, VARVE_NOT_FOUND,
                           "view %s has been renamed to %s; if the old name stays, drop it", name,
                           new_name));
    next = base.root ? json_deep_copy(base.root) : json_object();
    TRY_DONE(next ? apply_edit(next, edit, err) : error_no_memory(err));
    if (!json_equal(next, base.root))
        rc = catalog->commit_view(catalog, name, &base, next, err);
    if (rc == VARVE_EXISTS && !edit->must_be_new &&
        catalog->load_view(catalog, name, &base, NULL) == VARVE_OK)
        rc = error_set(err, VARVE_CONFLICT, "another writer created view %s first", name);
done:
    json_decref(next);
    stored_view_reset(&base);
    return rc;
}

static varve_status edit_view(struct warehouse *warehouse, const char *name, struct view_edit edit,
                              varve_error *err)
{
    varve_status rc = VARVE_CONFLICT;

    TRY(property_check_text("the comment", edit.comment, err));
    edit.now_ms = runtime_now_us(store_runtime(warehouse_store(warehouse))) / 1000;
    for (int i = 0; rc == VARVE_CONFLICT && i < MOST_TRIES; i++)
        rc = try_edit(warehouse_catalog(warehouse), name, &edit, err);
    return rc;
}

varve_status views_create(struct warehouse *warehouse, const char *name, struct view_query *query,
                          const char *comment, bool replace, varve_error *err)
{
    TRY(property_check_text("the query", query->sql, err));
    TRY(property_check_text("the dialect", query->dialect, err));
    TRY(columns_check_names(&query->columns, err));
    type_assign_ids(&query->columns, &(int32_t){0});
    return edit_view(warehouse, name, (struct view_edit){query, NULL, comment, !replace}, err);
}

varve_status views_set_comment(struct warehouse *warehouse, const char *name, const char *column,
                               const char *comment, varve_error *err)
{
    return edit_view(warehouse, name, (struct view_edit){NULL, column, comment}, err);
}

varve_status views_drop(struct warehouse *warehouse, const char *name, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(warehouse);
    struct stored_view view;

    TRY(catalog->load_view(catalog, name, &view, err));

    const varve_status rc = catalog->drop_view(catalog, name, &view, err);
    stored_view_reset(&view);
    return rc;
}

/* As for a table: the original goes only once it is sealed at the version that was copied. */
static varve_status move_view(struct catalog *catalog, const char *from, const char *to,
                              const struct stored_view *view, varve_error *err)
{
    json_t *next = json_deep_copy(view->root);
    varve_status rc;

    TRY_DONE(next ? view_metadata_set_property(next, PROPERTY_DROPPING, NULL, err)
                  : error_no_memory(err));
    TRY_DONE(catalog->commit_view(catalog, to, &(struct stored_view){0}, next, err));
    json_decref(next);
    next = json_deep_copy(view->root);
    rc = next ? view_metadata_set_property(next, PROPERTY_DROPPING, to, err) : error_no_memory(err);
    if (rc == VARVE_OK)
        rc = catalog->commit_view(catalog, from, view, next, err);
    if (rc == VARVE_OK)
        rc = catalog->drop_view(catalog, from, view, err);
    if (rc != VARVE_OK)
        rc = error_outcome_unknown(err, "the new view exists, but the old one may remain");
done:
    json_decref(next);
    return rc;
}

varve_status views_rename(struct warehouse *warehouse, const char *from, const char *to,
                          varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(warehouse);
    struct stored_view view;

    TRY(catalog->load_view(catalog, from, &view, err));

    const varve_status rc = catalog->rename ? catalog->rename(catalog, from, to, true, err)
                                            : move_view(catalog, from, to, &view, err);
    stored_view_reset(&view);
    return rc;
}
