#include "sql/catalog/tables.h"

#include <ctype.h>
#include <strings.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/schema.h"

/* Handles stay open between statements, because opening one reads the table's metadata. */
struct open_table {
    varve_table *table;
    struct open_table *next;
};

const char *table_switch_name(enum table_switch which)
{
    static const char *const names[SWITCH_COUNT] = {
        [SWITCH_FILTER_PUSHDOWN] = "filter-pushdown", [SWITCH_LAST_VALUES] = "last-values-routing",
        [SWITCH_NEWEST_FIRST] = "newest-first",       [SWITCH_AGGREGATE] = "aggregate-routing",
        [SWITCH_JOIN_PRUNING] = "join-pruning",       [SWITCH_DIRECT_RESULTS] = "direct-results",
    };

    return names[which];
}

static const char *without_namespace(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

static const char *nearest_name(const char *name, char **names)
{
    size_t count = 0;

    while (names[count])
        count++;
    const char *nearest = varve_suggest(name, (const char *const *)names, count);
    for (size_t i = 0; i < count && !nearest; i++) {
        const char *table = without_namespace(names[i]);

        if (varve_suggest(without_namespace(name), &table, 1))
            nearest = names[i];
    }
    return nearest;
}

/* What to put on both sides of a part of a name, so that it can be pasted into a statement. */
static const char *quote_for(struct slice part)
{
    const bool is_word = !isdigit(part.data[0]) && !memchr(part.data, '-', part.length);

    return is_word && !slice_equal(part, slice_of_text("default")) ? "" : "\"";
}

static varve_status suggest_instead(const char *name, const char *nearest, varve_error *err)
{
    const struct slice table = slice_of_text(without_namespace(nearest));
    const struct slice namespace = slice_of(nearest, strcspn(nearest, "."));

    return error_set(err, VARVE_NOT_FOUND, "no table %s; did you mean %s%.*s%s.%s%.*s%s?", name,
                     quote_for(namespace), SLICE_ARGS(namespace), quote_for(namespace),
                     quote_for(table), SLICE_ARGS(table), quote_for(table));
}

static varve_status not_among(varve_sql *sql, const char *name, char **names, varve_error *err)
{
    const char *nearest = nearest_name(name, names);

    if (nearest)
        return suggest_instead(name, nearest, err);
    return error_set(err, VARVE_NOT_FOUND, "no table %s in %s", name,
                     varve_lake_location(sql->lake));
}

varve_status tables_not_found(varve_sql *sql, const char *name, varve_error *err)
{
    char *none = NULL;
    char **names = NULL;

    /* A store that cannot list has no suggestions. */
    status_ignore(varve_lake_tables(sql->lake, &names, NULL));
    const varve_status rc = not_among(sql, name, names ? names : &none, err);
    varve_free(names);
    return rc;
}

varve_status tables_spell(varve_sql *sql, const char *name, char **out, varve_error *err)
{
    char *none = NULL;
    char **listed = NULL;
    const char *found = NULL;
    size_t matches = 0;

    varve_status rc = varve_lake_tables(sql->lake, &listed, err);
    if (rc != VARVE_OK && rc != VARVE_UNSUPPORTED)
        return rc;

    char **names = listed ? listed : &none;
    for (char **candidate = names; *candidate; candidate++) {
        if (strcasecmp(*candidate, name) == 0) {
            found = *candidate;
            matches++;
        }
    }
    if (matches == 1)
        rc = (*out = mem_strdup(found)) ? VARVE_OK : error_no_memory(err);
    else
        rc = not_among(sql, name, names, err);
    varve_free(listed);
    return rc;
}

static struct open_table **find_open(varve_sql *sql, const char *name)
{
    struct open_table **link = &sql->tables;

    while (*link && strcmp(varve_table_name((*link)->table), name) != 0)
        link = &(*link)->next;
    return link;
}

static void close_one(struct open_table **link)
{
    struct open_table *entry = *link;

    *link = entry->next;
    varve_table_close(entry->table);
    mem_free(entry);
}

static varve_status open_exactly(varve_sql *sql, const char *name, varve_table **out,
                                 varve_error *err)
{
    struct open_table **link = find_open(sql, name);

    /* The table may have been dropped since, and perhaps made again. */
    if (*link) {
        struct ArrowSchema schema = {0};

        if (varve_table_schema((*link)->table, &schema, NULL) == VARVE_OK) {
            schema.release(&schema);
            *out = (*link)->table;
            return VARVE_OK;
        }
        close_one(link);
    }

    struct open_table *entry;
    TRY(MEM_NEW(entry, 1, err));
    const varve_status rc = varve_table_open(sql->lake, name, &entry->table, err);
    if (rc != VARVE_OK) {
        mem_free(entry);
        return rc;
    }
    entry->next = sql->tables;
    sql->tables = entry;
    *out = entry->table;
    return VARVE_OK;
}

varve_status tables_open(varve_sql *sql, const char *name, varve_table **out, varve_error *err)
{
    char *spelled = NULL;

    varve_status rc = open_exactly(sql, name, out, err);
    if (rc != VARVE_NOT_FOUND)
        return rc;
    TRY(tables_spell(sql, name, &spelled, err));
    rc = open_exactly(sql, spelled, out, err);
    mem_free(spelled);
    return rc;
}

void tables_close(varve_sql *sql)
{
    while (sql->tables)
        close_one(&sql->tables);
}

int pin_find_column(const struct pin *pin, const char *name)
{
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        if (strcasecmp(pin->schema.fields[i].name, name) == 0)
            return (int)i;
    }
    return -1;
}

static varve_status read_columns(struct pin *pin, varve_error *err)
{
    const varve_contract *contract = varve_view_contract(pin->view);
    const char *time_column = varve_contract_time_column(contract);
    const char *const *key = NULL;
    const size_t key_count = varve_contract_series_key(contract, &key);
    struct ArrowSchema schema = {0};

    TRY(varve_view_schema(pin->view, &schema, err));
    const varve_status rc =
        arrow_schema_import(&pin->arena, &schema, ARROW_FOR_DATA, &pin->schema, err);
    schema.release(&schema);
    TRY(rc);

    pin->time_column = time_column ? type_find_name(&pin->schema, time_column) : -1;
    TRY(ARENA_NEW(&pin->arena, pin->is_key, pin->schema.field_count, err));
    for (size_t i = 0; i < key_count; i++) {
        const int column = type_find_name(&pin->schema, key[i]);

        if (column >= 0)
            pin->is_key[column] = true;
    }
    return VARVE_OK;
}

/* NULL if out of memory. */
static const char *make_own_name(struct pin *pin, const char *name)
{
    do {
        name = arena_format(&pin->arena, "#%s", name);
    } while (name && pin_find_column(pin, name) >= 0);
    return name;
}

static varve_status read_switches(struct pin *pin, varve_error *err)
{
    for (int i = 0; i < SWITCH_COUNT; i++) {
        char *value = NULL;

        TRY(varve_contract_get(varve_view_contract(pin->view), table_switch_name(i), &value, err));
        pin->switches[i] = !value || strcmp(value, "false") != 0;
        varve_free(value);
    }

    /* The names that rewrites make up start so, and must not meet a column's. */
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        if (pin->schema.fields[i].name[0] == '#')
            pin->switches[SWITCH_LAST_VALUES] = pin->switches[SWITCH_NEWEST_FIRST] =
                pin->switches[SWITCH_AGGREGATE] = false;
    }
    return VARVE_OK;
}

static varve_status read_ties(struct pin *pin, varve_error *err)
{
    const varve_contract *contract = varve_view_contract(pin->view);
    char *dedups = NULL;
    const char *const *names;

    TRY(varve_contract_get(contract, "read-dedup", &dedups, err));
    pin->has_ties = !dedups || strcmp(dedups, "true") != 0 ||
                    varve_contract_sort_columns(contract, &names) >
                        varve_contract_series_key(contract, &names) + 1;
    varve_free(dedups);
    return VARVE_OK;
}

static varve_status take_fingerprint(struct pin *pin, varve_error *err)
{
    struct buf facts = {0};

    type_format(&pin->schema, &facts);
    for (size_t i = 0; i < pin->schema.field_count; i++)
        buf_put_byte(&facts, pin->schema.fields[i].required);
    buf_put(&facts, &pin->time_column, sizeof pin->time_column);
    buf_put(&facts, pin->is_key, pin->schema.field_count);
    buf_put_byte(&facts, pin->has_ties);
    buf_put(&facts, pin->switches, sizeof pin->switches);

    const varve_status rc = buf_check(&facts, err);
    pin->fingerprint = hash_bytes(buf_slice(&facts));
    buf_reset(&facts);
    return rc;
}

static void pin_free(struct pin *pin)
{
    varve_view_close(pin->view);
    arena_reset(&pin->arena);
    mem_free(pin);
}

static varve_status read_moment(const char *moment, varve_view_options *options, varve_error *err)
{
    if (slice_starts_with(slice_of_text(moment), slice_of_text(PIN_AT_VERSION)))
        options->version = moment + strlen(PIN_AT_VERSION);
    if (slice_starts_with(slice_of_text(moment), slice_of_text(PIN_AT_TIME)))
        options->has_time =
            int64_parse(slice_of_text(moment + strlen(PIN_AT_TIME)), &options->time_us);
    if (!*moment || options->version || options->has_time)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the name of a table cannot end in \"%s\"", moment);
}

static varve_status view_table(const varve_sql *sql, varve_table *table,
                               const varve_view_options *options, varve_view **out,
                               varve_error *err)
{
    if (sql->execution.reads_newest)
        TRY(varve_table_refresh(table, err));
    return varve_view_open(table, options, out, err);
}

static varve_status open_view(varve_sql *sql, const char *name, const char *moment, struct pin *pin,
                              varve_error *err)
{
    varve_view_options options = {.struct_size = sizeof options,
                                  .settings = sql->settings,
                                  .setting_count = sql->setting_count};
    struct open_table *known = *find_open(sql, name);

    TRY(read_moment(moment, &options, err));
    if (known && view_table(sql, known->table, &options, &pin->view, NULL) == VARVE_OK) {
        pin->table = known->table;
        return VARVE_OK;
    }
    TRY(tables_open(sql, name, &pin->table, err));
    return view_table(sql, pin->table, &options, &pin->view, err);
}

static varve_status pin_fill(varve_sql *sql, const char *name, struct pin *pin, varve_error *err)
{
    const char *moment = strstr(name, " at ") ? strstr(name, " at ") : name + strlen(name);
    const char *table = arena_copy(&pin->arena, name, (size_t)(moment - name));

    if (!table)
        return error_no_memory(err);
    TRY(open_view(sql, table, moment, pin, err));
    pin->name = arena_format(&pin->arena, "%s%s", varve_table_name(pin->table), moment);
    pin->written_name = arena_strdup(&pin->arena, name);
    if (!pin->name || !pin->written_name)
        return error_no_memory(err);
    TRY(read_columns(pin, err));
    pin->file_column = make_own_name(pin, "file");
    pin->position_column = make_own_name(pin, "position");
    if (!pin->file_column || !pin->position_column)
        return error_no_memory(err);
    TRY(read_switches(pin, err));
    TRY(read_ties(pin, err));
    return take_fingerprint(pin, err);
}

static const struct pin *find_pin(const varve_sql *sql, const char *name)
{
    const struct pin *pin = sql->execution.pins;

    while (pin && strcmp(pin->name, name) != 0 && strcmp(pin->written_name, name) != 0)
        pin = pin->next;
    return pin;
}

static varve_status add_pin(varve_sql *sql, const char *name, const struct pin **out,
                            varve_error *err)
{
    struct pin *pin;

    TRY(MEM_NEW(pin, 1, err));
    const varve_status rc = pin_fill(sql, name, pin, err);

    /* Another spelling may have pinned the same table. */
    *out = rc == VARVE_OK ? find_pin(sql, pin->name) : NULL;
    if (rc != VARVE_OK || *out) {
        pin_free(pin);
        return rc;
    }
    pin->next = sql->execution.pins;
    sql->execution.pins = pin;
    *out = pin;
    return VARVE_OK;
}

varve_status tables_pin(varve_sql *sql, const char *name, const struct pin **out, varve_error *err)
{
    pthread_mutex_lock(&sql->lock);
    *out = find_pin(sql, name);
    const varve_status rc = *out ? VARVE_OK : add_pin(sql, name, out, err);
    pthread_mutex_unlock(&sql->lock);
    return rc;
}

void tables_unpin(varve_sql *sql)
{
    while (sql->execution.pins) {
        struct pin *pin = sql->execution.pins;

        sql->execution.pins = pin->next;
        pin_free(pin);
    }
}

void tables_read_newest(varve_sql *sql)
{
    tables_unpin(sql);
    sql->execution.reads_newest = true;
}
