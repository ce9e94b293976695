#include "api/table.h"
#include "base/mem.h"
#include "rollup/rollup.h"
#include "table/settings/settings.h"
#include "varve/merge.h"

varve_status varve_contract_from_properties(const varve_property *properties, size_t count,
                                            varve_contract **out, varve_error *err)
{
    varve_contract *contract;

    *out = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!properties[i].name)
            return error_set(err, VARVE_INVALID, "property %zu has no name", i + 1);
        TRY(property_check_text(properties[i].name, properties[i].value, err));
    }
    TRY(MEM_NEW(contract, 1, err));

    const varve_status rc =
        contract_from_properties(&contract->arena, properties, count, &contract->contract, err);

    if (rc == VARVE_OK)
        *out = contract;
    else
        varve_contract_free(contract);
    return rc;
}

void varve_contract_free(varve_contract *contract)
{
    if (!contract)
        return;
    table_state_release(contract->state);
    arena_reset(&contract->arena);
    mem_free(contract);
}

varve_status varve_table_contract(varve_table *table, varve_contract **out, varve_error *err)
{
    varve_contract *contract;

    *out = NULL;
    TRY(MEM_NEW(contract, 1, err));

    const varve_status rc =
        lake_read_state(table, NULL, 0, &contract->state, &contract->contract, err);

    if (rc == VARVE_OK)
        *out = contract;
    else
        varve_contract_free(contract);
    return rc;
}

varve_status varve_contract_check_readable(const varve_contract *contract, varve_error *err)
{
    return contract_check_readable(&contract->contract, err);
}

varve_status varve_contract_check_writable(const varve_contract *contract, varve_error *err)
{
    return contract_check_writable(&contract->contract, err);
}

bool varve_contract_is_rollup(const varve_contract *contract)
{
    return contract->state && is_rollup(contract->state->metadata);
}

bool varve_contract_is_time_series(const varve_contract *contract)
{
    return contract->contract.time_column != NULL;
}

const char *varve_contract_time_column(const varve_contract *contract)
{
    return contract->contract.time_column;
}

const char *varve_contract_ingest_time_column(const varve_contract *contract)
{
    return contract->contract.ingest_time_column;
}

static size_t give_list(const struct name_list *list, const char *const **columns)
{
    *columns = list->names;
    return list->count;
}

size_t varve_contract_series_key(const varve_contract *contract, const char *const **columns)
{
    return give_list(&contract->contract.series_key, columns);
}

size_t varve_contract_sort_columns(const varve_contract *contract, const char *const **columns)
{
    return give_list(&contract->contract.sort_columns, columns);
}

size_t varve_contract_key(const varve_contract *contract, const char *const **columns)
{
    return give_list(contract_key(&contract->contract), columns);
}

size_t varve_contract_write_order(const varve_contract *contract, const char *const **columns)
{
    return give_list(&contract->contract.write_order, columns);
}

varve_status varve_contract_get(const varve_contract *contract, const char *name, char **value,
                                varve_error *err)
{
    const struct setting *setting;
    struct buf text = {0};

    *value = NULL;
    if (contract->state && setting_is_foreign(name)) {
        const char *stored = properties_get(&contract->state->metadata->properties, name);

        *value = stored ? mem_strdup(stored) : NULL;
        return *value || !stored ? VARVE_OK : error_no_memory(err);
    }
    TRY(setting_lookup(name, &setting, err));
    if (!setting_in_contract(setting))
        return error_set(err, VARVE_INVALID, "a table does not record %s", setting->name);
    if (!setting_has_value(setting, &contract->contract))
        return VARVE_OK;
    setting_format(setting, &contract->contract, &text);
    return buf_take_text(&text, value, err);
}

varve_status varve_settings_json(const varve_contract *contract, char **json, varve_error *err)
{
    struct buf text = {0};
    struct json_writer writer = {.out = &text};

    *json = NULL;
    settings_put_json(contract ? &contract->contract : NULL, &writer);
    return buf_take_text(&text, json, err);
}
