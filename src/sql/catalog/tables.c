#include "sql/catalog/tables.h"

#include <strings.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/schema.h"
#include "sql/confine.h"

/* Handles stay open between statements, because opening one reads the table's metadata. */
struct open_table {
    varve_table *table;
    struct open_table *next;
};

const char *table_switch_name(enum table_switch which)
{
    static const char *const names[SWITCH_COUNT] = {
        [SWITCH_FILTER_PUSHDOWN] = "filter-pushdown", [SWITCH_LAST_VALUES] = "last-values-routing",
        [SWITCH_NEWEST_FIRST] = "newest-first",       [SWITCH_SORTED_READS] = "sorted-reads",
        [SWITCH_AGGREGATE] = "aggregate-routing",     [SWITCH_JOIN_PRUNING] = "join-pruning",
        [SWITCH_DIRECT_RESULTS] = "direct-results",   [SWITCH_FLATTEN] = "flatten-queries",
        [SWITCH_WINDOW] = "window-routing",
    };

    return names[which];
}

static const char *without_namespace(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

static const char *nearest_name(const char *name, const varve_entry *entries)
{
    const char *bare = without_namespace(name);
    const char *nearest = NULL;

    for (const varve_entry *entry = entries; entry && entry->name; entry++) {
        const char *pair[] = {nearest ? nearest : entry->name, entry->name};
        const char *better = varve_suggest(name, pair, COUNT_OF(pair));

        nearest = better ? better : nearest;
    }
    for (int is_exact = 1; is_exact >= 0; is_exact--) {
        for (const varve_entry *entry = entries; entry && entry->name && !nearest; entry++) {
            const char *other = without_namespace(entry->name);

            if (is_exact ? strcasecmp(bare, other) == 0 : varve_suggest(bare, &other, 1) != NULL)
                nearest = entry->name;
        }
    }
    return nearest;
}

varve_status tables_read_name(const varve_sql *sql, duckdb_v2_qname_handle qualified,
                              struct arena *arena, const char **out, varve_error *err)
{
    struct written_name name = {0};
    idx_t count = 0;

    TRY(DUCK(err, qname_get_part_count, qualified, &count));
    for (; name.count < MIN(count, MAX_NAME_PARTS); name.count++) {
        duckdb_v2_str part;

        TRY(DUCK(err, qname_get_part, qualified, name.count, &part));
        name.parts[name.count] = arena_copy(arena, part.ptr, part.len);
        if (!name.parts[name.count])
            return error_no_memory(err);
    }
    return names_for_lake(sql, name, true, arena, out, err);
}

void tables_put_name(struct buf *out, const char *name)
{
    for (const char *part = name; *part;) {
        const duckdb_v2_str plain = {part, strcspn(part, ".")};
        char quoted[VARVE_ERROR_MESSAGE_SIZE];
        idx_t length = 0;

        out->failed |= duckdb_v2_identifier_render_quoted(&plain, quoted, sizeof quoted, &length,
                                                          NULL) != DUCKDB_V2_ERROR_NONE;
        buf_put_text(out, part == name ? "" : ".");
        buf_put(out, quoted, MIN(length, sizeof quoted));
        part += plain.len + (part[plain.len] == '.');
    }
}

varve_status tables_not_found(varve_sql *sql, const char *name, varve_error *err)
{
    varve_entry *entries = NULL;
    struct buf pasteable = {0};

    if (strchr(name, '.'))
        TRY(confine_check_name(sql, name, err));

    /* A store that cannot list has no suggestions. */
    status_ignore(confine_list(sql, NULL, &entries, NULL));

    const char *nearest = nearest_name(name, entries);
    if (nearest)
        tables_put_name(&pasteable, nearest);
    if (nearest && !pasteable.failed)
        error_write(err, VARVE_NOT_FOUND, "no table %s; did you mean %s?", name,
                    buf_text(&pasteable));
    else
        error_write(err, VARVE_NOT_FOUND, "no table %s in %s", name, confine_location(sql));
    buf_reset(&pasteable);
    varve_free(entries);
    return VARVE_NOT_FOUND;
}

/* The one entry of a namespace that has the name in some case. Only this lists anything. */
static varve_status find_in_any_case(varve_sql *sql, const char *name, struct arena *arena,
                                     varve_entry *out, varve_error *err)
{
    varve_list_options options = {sizeof options, arena_copy(arena, name, strcspn(name, "."))};
    varve_entry *entries = NULL;
    size_t matches = 0;

    if (!options.namespace_name)
        return error_no_memory(err);
    TRY(names_spell_namespace(sql, options.namespace_name, arena, &options.namespace_name, err));

    const varve_status rc = confine_list(sql, &options, &entries, err);
    TRY(rc == VARVE_UNSUPPORTED ? VARVE_NOT_FOUND : rc);
    for (const varve_entry *entry = entries; entry->name; entry++) {
        if (strcasecmp(entry->name, name) == 0 && matches++ == 0)
            *out = (varve_entry){arena_strdup(arena, entry->name), entry->kind};
    }
    varve_free(entries);
    if (matches != 1)
        return VARVE_NOT_FOUND;
    return out->name ? VARVE_OK : error_no_memory(err);
}

static size_t count_places(const varve_sql *sql, const char *name)
{
    return strchr(name, '.') ? 1 : MAX(json_array_size(sql->names.path), 1);
}

/* The full name that `name` has in the nth place where it is looked for. NULL if out of memory. */
static const char *name_in_place(const varve_sql *sql, const char *name, size_t place,
                                 struct arena *arena)
{
    const char *namespace =
        place ? json_string_value(json_array_get(sql->names.path, place)) : names_current(sql);

    return strchr(name, '.') ? name : arena_format(arena, "%s.%s", namespace, name);
}

static varve_status find_entry(varve_sql *sql, const char *name, struct arena *arena,
                               varve_entry *out, varve_error *err)
{
    varve_status rc = VARVE_NOT_FOUND;

    for (size_t i = 0; rc == VARVE_NOT_FOUND && i < count_places(sql, name); i++) {
        out->name = name_in_place(sql, name, i, arena);
        if (!out->name)
            return error_no_memory(err);
        out->kind = 0;
        if (confine_covers(sql, out->name))
            TRY(varve_lake_find(sql->lake, out->name, &out->kind, err));
        rc = out->kind ? VARVE_OK : find_in_any_case(sql, out->name, arena, out, err);
    }
    return rc;
}

varve_status tables_spell_new(varve_sql *sql, const char **name, struct arena *arena,
                              varve_error *err)
{
    varve_entry entry;
    const varve_status rc = find_entry(sql, *name, arena, &entry, err);

    if (rc == VARVE_OK)
        *name = entry.name;
    return rc == VARVE_IO || rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
}

varve_status tables_find(varve_sql *sql, const char *name, struct arena *arena, varve_entry *out,
                         varve_error *err)
{
    const varve_status rc = find_entry(sql, name, arena, out, err);

    return rc == VARVE_NOT_FOUND ? tables_not_found(sql, name, err) : rc;
}

static varve_status refuse_view(const char *name, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "%s is a view, not a table", name);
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

    /* It may have been dropped since, and made again. A pin may still use the old handle. */
    if (*link && varve_table_refresh((*link)->table, NULL) == VARVE_OK) {
        *out = (*link)->table;
        return VARVE_OK;
    }
    if (*link && !sql->execution.pins)
        close_one(link);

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
    struct arena arena = {0};
    varve_entry entry;

    varve_status rc = tables_find(sql, name, &arena, &entry, err);
    if (rc == VARVE_OK)
        rc = entry.kind == VARVE_KIND_VIEW ? refuse_view(entry.name, err)
                                           : open_exactly(sql, entry.name, out, err);
    arena_reset(&arena);
    return rc;
}

void tables_close(varve_sql *sql)
{
    tables_unpin(sql);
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

/* Only format version 3 has them. */
static varve_status read_defaults(struct pin *pin, const struct ArrowSchema *schema,
                                  varve_error *err)
{
    struct type stored;

    TRY(arrow_schema_import(&pin->arena, schema, ARROW_FOR_V3_TABLE, &stored, err));
    for (size_t i = 0; i < stored.field_count; i++)
        pin->schema.fields[i].write_default = stored.fields[i].write_default;
    return VARVE_OK;
}

static varve_status read_columns(struct pin *pin, varve_error *err)
{
    const varve_contract *contract = varve_view_contract(pin->view);
    const char *time_column = varve_contract_time_column(contract);
    const char *const *key = NULL;
    const size_t key_count = varve_contract_series_key(contract, &key);
    struct ArrowSchema schema = {0};

    TRY(varve_view_schema(pin->view, &schema, err));
    varve_status rc = arrow_schema_import(&pin->arena, &schema, ARROW_FOR_DATA, &pin->schema, err);
    if (rc == VARVE_OK && varve_view_has_lineage(pin->view))
        rc = read_defaults(pin, &schema, err);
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
                pin->switches[SWITCH_SORTED_READS] = pin->switches[SWITCH_AGGREGATE] =
                    pin->switches[SWITCH_WINDOW] = false;
    }
    return VARVE_OK;
}

static varve_status read_dedup(struct pin *pin, varve_error *err)
{
    const varve_contract *contract = varve_view_contract(pin->view);
    char *written = NULL;
    char *read = NULL;
    const char *const *names;
    varve_status rc;

    TRY_DONE(varve_contract_get(contract, "dedup", &written, err));
    TRY_DONE(varve_contract_get(contract, "read-dedup", &read, err));
    pin->sees_copies = written && read && strcmp(written, read) != 0;
    pin->has_ties = !read || strcmp(read, "true") != 0 ||
                    varve_contract_sort_columns(contract, &names) >
                        varve_contract_series_key(contract, &names) + 1;
done:
    varve_free(read);
    varve_free(written);
    return rc;
}

static varve_status take_fingerprint(struct pin *pin, varve_error *err)
{
    struct buf facts = {0};

    buf_put_text(&facts, pin->name);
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
    varve_view_definition_free(pin->stored_view);
    varve_view_close(pin->view);
    varve_table_close(pin->joined);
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
                               varve_view_options *options, struct pin *pin, varve_error *err)
{
    varve_table_close(pin->joined);
    pin->joined = NULL;
    if (session_transaction(sql))
        TRY(varve_transaction_join(session_transaction(sql), table, &pin->joined, err));
    pin->table = pin->joined ? pin->joined : table;
    options->is_glance = sql->execution.is_glance;
    if (sql->execution.reads_newest)
        TRY(varve_table_refresh(pin->table, err));
    return varve_view_open(pin->table, options, &pin->view, err);
}

static varve_status open_view(varve_sql *sql, const char *name, const char *moment, struct pin *pin,
                              varve_error *err)
{
    varve_view_options options = {.struct_size = sizeof options,
                                  .settings = sql->settings,
                                  .setting_count = sql->setting_count};
    const char *likeliest = name_in_place(sql, name, 0, &pin->arena);
    varve_entry entry;

    if (!likeliest)
        return error_no_memory(err);
    TRY(read_moment(moment, &options, err));

    struct open_table *known = *find_open(sql, likeliest);
    if (known && view_table(sql, known->table, &options, pin, NULL) == VARVE_OK)
        return VARVE_OK;
    TRY((*moment ? tables_find : find_entry)(sql, name, &pin->arena, &entry, err));
    if (entry.kind == VARVE_KIND_VIEW)
        return *moment ? refuse_view(entry.name, err)
                       : varve_view_load(sql->lake, entry.name, &pin->stored_view, err);
    TRY(open_exactly(sql, entry.name, &pin->table, err));
    return view_table(sql, pin->table, &options, pin, err);
}

static varve_status pin_fill(varve_sql *sql, const char *name, struct pin *pin, varve_error *err)
{
    const char *moment = strstr(name, " at ") ? strstr(name, " at ") : name + strlen(name);
    const char *table = arena_copy(&pin->arena, name, (size_t)(moment - name));

    if (!table)
        return error_no_memory(err);
    pin->written_name = arena_strdup(&pin->arena, name);
    if (!pin->written_name)
        return error_no_memory(err);
    TRY(open_view(sql, table, moment, pin, err));
    if (pin->stored_view) {
        pin->name = pin->stored_view->name;
        pin->fingerprint = pin->stored_view->stamp;
        return VARVE_OK;
    }
    pin->name = arena_format(&pin->arena, "%s%s", varve_table_name(pin->table), moment);
    if (!pin->name)
        return error_no_memory(err);
    TRY(read_columns(pin, err));
    pin->file_column = make_own_name(pin, "file");
    pin->position_column = make_own_name(pin, "position");
    if (!pin->file_column || !pin->position_column)
        return error_no_memory(err);
    TRY(read_switches(pin, err));
    TRY(read_dedup(pin, err));
    return take_fingerprint(pin, err);
}

static const struct pin *find_pin(const varve_sql *sql, const char *name)
{
    const struct pin *pin = sql->execution.pins;

    while (pin && strcmp(pin->name, name) != 0 && strcmp(pin->written_name, name) != 0)
        pin = pin->next;
    return pin && pin->same_as ? pin->same_as : pin;
}

bool tables_are_pinned(const varve_sql *sql, const char *name)
{
    return find_pin(sql, name) != NULL;
}

static varve_status add_pin(varve_sql *sql, const char *name, const struct pin **out,
                            varve_error *err)
{
    struct pin *pin;

    TRY(MEM_NEW(pin, 1, err));
    const varve_status rc = pin_fill(sql, name, pin, err);

    if (rc != VARVE_OK) {
        pin_free(pin);
        *out = NULL;
        return rc;
    }
    pin->same_as = find_pin(sql, pin->name);
    pin->next = sql->execution.pins;
    sql->execution.pins = pin;
    *out = pin->same_as ? pin->same_as : pin;
    return VARVE_OK;
}

varve_status tables_pin_any(varve_sql *sql, const char *name, const struct pin **out,
                            varve_error *err)
{
    pthread_mutex_lock(&sql->lock);
    *out = find_pin(sql, name);
    const varve_status rc = *out ? VARVE_OK : add_pin(sql, name, out, err);
    pthread_mutex_unlock(&sql->lock);
    return rc;
}

varve_status tables_pin(varve_sql *sql, const char *name, const struct pin **out, varve_error *err)
{
    const varve_status rc = tables_pin_any(sql, name, out, err);

    if (rc == VARVE_NOT_FOUND && !strchr(name, ' '))
        return tables_not_found(sql, name, err);
    return rc == VARVE_OK && (*out)->stored_view ? refuse_view((*out)->name, err) : rc;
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
