#include "table/settings/contract.h"

#include "base/limits.h"
#include "base/mem.h"
#include "iceberg/metadata/metadata.h"
#include "table/settings/settings.h"

_Static_assert(sizeof(enum chunk) == sizeof(int), "choices are stored as int");

static void add_once(struct name_list *list, const char *name)
{
    if (!name_list_has(list, name))
        list->names[list->count++] = name;
}

static varve_status derive_orders(struct arena *arena, struct contract *contract, varve_error *err)
{
    const struct name_list *series = &contract->series_key;
    const struct name_list *further = &contract->dedup_key;
    struct name_list order = {0};

    if (series->count + further->count > LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "a key has more than the limit of %d columns",
                         LIMIT_COLUMNS);
    TRY(ARENA_NEW(arena, order.names, series->count + further->count + 2, err));
    for (size_t i = 0; i < series->count; i++) {
        if (name_list_has(&order, series->names[i]))
            return error_set(err, VARVE_INVALID, "series-key names \"%s\" twice", series->names[i]);
        order.names[order.count++] = series->names[i];
    }
    if (name_list_has(&order, contract->time_column))
        return error_set(err, VARVE_INVALID, "the time column \"%s\" cannot be in the series key",
                         contract->time_column);
    order.names[order.count++] = contract->time_column;
    for (size_t i = 0; i < further->count; i++)
        add_once(&order, further->names[i]);
    contract->sort_columns = order;

    if (contract->ingest_time_column) {
        if (name_list_has(&order, contract->ingest_time_column))
            return error_set(err, VARVE_INVALID,
                             "\"%s\" holds the ingest time, so it cannot be the time column or "
                             "part of a key",
                             contract->ingest_time_column);
        order.names[order.count++] = contract->ingest_time_column;
    }
    contract->write_order = order;
    return VARVE_OK;
}

varve_status contract_derive(struct arena *arena, struct contract *contract, varve_error *err)
{
    const struct name_list none = {0};

    if (!contract->time_column) {
        contract->series_key = none;
        contract->chunk = CHUNK_NONE;
        contract->dedup = false;
    }
    if (!contract->dedup) {
        contract->dedup_rule = DEDUP_NONE;
        contract->dedup_key = none;
        contract->read_dedup = false;
    }
    if (contract->time_column)
        TRY(derive_orders(arena, contract, err));
    if (contract->dedup)
        contract->dedup_key = contract->sort_columns;
    return VARVE_OK;
}

static varve_status load_settings(struct arena *arena, const struct properties *properties,
                                  bool managed, struct contract *out, varve_error *err)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        if (setting_in_contract(setting) && (setting->scope == SCOPE_MANAGED) == managed)
            TRY(setting_load(setting, properties_get(properties, setting->property), arena, out,
                             err));
    }
    return VARVE_OK;
}

/* Ours are stored apart, or Timelake would try to refresh them. */
static varve_status load_own_rollups(struct arena *arena, const struct properties *properties,
                                     struct contract *contract, varve_error *err)
{
    const struct name_list theirs = contract->rollups;
    const char **all;

    TRY(setting_load(setting_find("rollups"), properties_get(properties, PROPERTY_ROLLUPS), arena,
                     contract, err));

    const struct name_list ours = contract->rollups;
    TRY(ARENA_NEW(arena, all, ours.count + theirs.count, err));
    for (size_t i = 0; i < ours.count + theirs.count; i++)
        all[i] = i < ours.count ? ours.names[i] : theirs.names[i - ours.count];
    contract->own_rollups = ours;
    contract->rollups = (struct name_list){all, ours.count + theirs.count};
    return VARVE_OK;
}

varve_status contract_from_properties(struct arena *arena, const varve_property *properties,
                                      size_t count, struct contract *out, varve_error *err)
{
    const struct properties given = {properties, count};
    struct contract contract = {0};

    *out = contract;
    TRY(load_settings(arena, &given, true, &contract, err));

    const varve_status rc = load_settings(arena, &given, false, &contract, err);

    /* A value from a newer format is better explained by that format's name. */
    if (rc == VARVE_INVALID)
        TRY(contract_check_readable(&contract, err));
    TRY(rc);
    TRY(load_own_rollups(arena, &given, &contract, err));
    TRY(contract_derive(arena, &contract, err));
    *out = contract;
    return VARVE_OK;
}

varve_status contract_apply_session(struct contract *contract, const varve_property *settings,
                                    size_t count, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct setting *setting;

        TRY(setting_lookup_session(settings[i].name, &setting, err));
        if (settings[i].value)
            TRY(setting_parse(setting, settings[i].value, NULL, contract, err));
    }
    contract->read_dedup = contract->read_dedup && contract->dedup;
    return VARVE_OK;
}

const char *chunk_name(enum chunk chunk)
{
    return setting_choice_text(setting_find("chunk"), (int)chunk);
}

enum chunk chunk_for_volume(double rows_per_day)
{
    /* A year is the last resort, because Timelake cannot read such a table. */
    if (rows_per_day >= 500e6)
        return CHUNK_HOUR;
    if (rows_per_day >= 100e3)
        return CHUNK_DAY;
    return rows_per_day >= 100 ? CHUNK_MONTH : CHUNK_YEAR;
}

static varve_status refuse_without_key(const char *file, const char *key, varve_error *err)
{
    if (*file)
        return error_set(err, VARVE_INVALID,
                         "%s lacks the column '%s' of the table's key; add it to the file, or put "
                         "the file in a folder named %s=VALUE",
                         file, key, key);
    return error_set(err, VARVE_INVALID,
                     "the rows lack the column '%s' of the table's key, and would replace those of "
                     "others; add it, with nulls if they are meant",
                     key);
}

varve_status contract_check_input(const struct contract *contract, const struct type *schema,
                                  lacked_by_fn lacked_by, const void *input, varve_error *err)
{
    const struct name_list keys[] = {contract->series_key, contract->dedup_key};
    const char *ingest = contract->ingest_time_column;

    for (size_t i = 0; contract->dedup && i < COUNT_OF(keys); i++) {
        for (size_t j = 0; j < keys[i].count; j++) {
            const char *key = keys[i].names[j];
            const int column = type_find_name(schema, key);

            if (column < 0 || schema->fields[column].write_default ||
                strcmp(key, LINE_OVERFLOW_COLUMN) == 0 || (ingest && strcmp(key, ingest) == 0) ||
                (contract->time_column && strcmp(key, contract->time_column) == 0))
                continue;

            const char *file = lacked_by(input, key);
            if (file)
                return refuse_without_key(file, key, err);
        }
    }
    return VARVE_OK;
}
