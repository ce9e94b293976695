#include "maintain/reshape.h"

#include "delta/describe.h"
#include "rollup/rollup.h"

/* The log leaves out a column of a type that Delta lacks, which must not befall one that it has. */
static varve_status check_published(const struct table_state *base, const struct table_state *next,
                                    varve_error *err)
{
    if (!properties_get(&next->metadata->properties, PROPERTY_DELTA_PUBLISH))
        return VARVE_OK;
    for (size_t i = 0; i < base->schema->field_count; i++) {
        struct field *before = &base->schema->fields[i];
        const int after = type_find_name(next->schema, before->name);
        struct type column = {.kind = TYPE_STRUCT, .field_count = 1, .fields = before};

        if (after < 0 || type_find_id(next->schema, before->id) >= 0 ||
            describe_check_types(&column, NULL) != VARVE_OK)
            continue;
        column.fields = &next->schema->fields[after];
        if (describe_check_types(&column, NULL) != VARVE_OK)
            return error_set(err, VARVE_INVALID,
                             "it is published for Delta, which has no nanoseconds for '%s'",
                             before->name);
    }
    return VARVE_OK;
}

/* Iceberg reads a branch by the table's schema, and a rewrite converts only the files of main. */
static varve_status check_branches(const struct table_state *base, const struct table_state *next,
                                   varve_error *err)
{
    const struct metadata *metadata = base->metadata;

    for (size_t i = 0; i < metadata->ref_count; i++) {
        const struct snapshot_ref *ref = &metadata->refs[i];

        if (ref->is_tag || strcmp(ref->name, BRANCH_MAIN) == 0)
            continue;
        for (size_t j = 0; j < base->schema->field_count; j++) {
            const struct field *field = &base->schema->fields[j];

            if (columns_current_id(next->metadata, field->id) != field->id)
                return error_set(err, VARVE_INVALID,
                                 "the branch '%s' would lose its values of '%s'; publish and drop "
                                 "it first",
                                 ref->name, field->name);
        }
    }
    return VARVE_OK;
}

struct dependents {
    struct warehouse *warehouse;
    bool have_refused;
};

static varve_status check_dependents(void *context, const struct table_state *base,
                                     const struct table_state *next, varve_error *err)
{
    struct dependents *dependents = context;
    varve_status rc;

    TRY_DONE(check_published(base, next, err));
    TRY_DONE(check_branches(base, next, err));
    rc = rollups_check_change(dependents->warehouse, base, next, err);
done:
    dependents->have_refused = rc == VARVE_INVALID;
    return rc;
}

varve_status upkeep_reshape(const struct upkeep *upkeep, struct table *table, const char *verb,
                            struct reshape reshape, enum reshape_outcome *outcome, varve_error *err)
{
    struct dependents dependents = {upkeep->warehouse};
    enum reshape_outcome done;
    varve_error ignored;

    reshape.check = check_dependents;
    reshape.check_context = &dependents;

    const varve_status rc = write_reshape(table, &reshape, &done, err);

    /* The next write meets the same failure, and reports it. */
    if (done == RESHAPE_REWRITE)
        upkeep_after_rows(upkeep, table, VARVE_UNSET, &reshape.progress, &ignored);
    if (outcome)
        *outcome = dependents.have_refused ? RESHAPE_BLOCKED : done;
    return upkeep_finish_published_change(table, verb, rc, err);
}
