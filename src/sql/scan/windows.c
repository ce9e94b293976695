#include "sql/scan/windows.h"

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "column/arrow/stream.h"
#include "column/expression/expression.h"
#include "scan/aggregate/measure_decay.h"
#include "sql/scan/call.h"
#include "varve/window.h"

struct window_binding {
    size_t table_columns; /* The binding's first so many. */
    varve_window_options windows;
    varve_asof_options join;
    const char *right_table;
    uint64_t right_fingerprint;
    struct texts probes;
    const char **right_names; /* Of its columns. */
};

static bool is_one_of(const char *name, const char *names)
{
    const char *found = strstr(names, name);

    return found && found > names && found[-1] == ' ' && found[strlen(name)] == ' ';
}

bool windows_result_type(const char *function, const struct type *column, struct type *out)
{
    *out = (struct type){TYPE_LONG};
    if (is_one_of(function, " count row_number rank dense_rank "))
        return true;
    if (!column || column->flavor)
        return false;

    const bool is_narrow = column->kind != TYPE_DECIMAL || column->precision <= 18;
    *out = *column;
    if (is_one_of(function, " lag lead first_value last_value "))
        return true;
    if (is_one_of(function, " min max "))
        return is_narrow && column->kind <= TYPE_TIMESTAMPTZ_NS;
    *out = (struct type){TYPE_DOUBLE};
    if (strcmp(function, "sum") == 0 && !type_is_floating(column))
        *out = (struct type){TYPE_DECIMAL, DECIMAL_MAX_DIGITS, column->scale};
    return is_narrow && type_is_number(column);
}

static varve_status refuse(const char *what, const char *text, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED, "no window route, because %s is '%s'", what, text);
}

static varve_status add_column(struct binding *binding, const char *prefix, const char *name,
                               const struct type *type, struct bound_column column,
                               varve_error *err)
{
    column.field.id = FIELD_ID_NONE;
    column.field.name = name ? arena_format(&binding->arena, "%s%s", prefix, name)
                             : arena_format(&binding->arena, "#%zu", binding->column_count);
    if (!column.field.name)
        return error_no_memory(err);
    TRY(type_copy(&binding->arena, type, &column.field.type, err));
    binding->columns[binding->column_count++] = column;
    return VARVE_OK;
}

/* Windows. */

/* Reads what DuckDB writes for an interval that is not negative, as in "2 days 01:30:00.5". */
static bool parse_interval(const char *text, bool days_are_fixed, int64_t *out_us)
{
    static const int64_t units[] = {US_PER_HOUR, US_PER_MINUTE, US_PER_SECOND};
    int128 total = 0;
    char *rest;

    if (strpbrk(text, "-ym") && !strstr(text, " day"))
        return false;
    if (strstr(text, " day")) {
        total = (int128)strtoll(text, &rest, 10) * US_PER_DAY;
        if (!days_are_fixed || strchr(text, '-') || rest != strstr(text, " day"))
            return false;
        text = rest + strspn(rest, " days");
    }
    for (size_t i = 0; *text && i < COUNT_OF(units); i++) {
        total += (int128)strtoll(text, &rest, 10) * units[i];
        if (rest == text || (i < 2 ? *rest != ':' : *rest && *rest != '.'))
            return false;
        text = rest + (*rest != '\0');
    }
    for (int64_t unit = US_PER_SECOND / 10; *text >= '0' && *text <= '9'; unit /= 10)
        total += (*text++ - '0') * unit;
    *out_us = (int64_t)total;

    /* Further back than times go, DuckDB fails. */
    return !*text && total < INT64_MAX / 4;
}

static bool parse_half_life(const char *text, int64_t *out_us)
{
    double rate;

    if (decay_bind(text, US_PER_SECOND, &rate, NULL) != VARVE_OK)
        return false;
    *out_us = llround(1 / rate);
    return fabs((double)*out_us * rate - 1) < 1e-12;
}

static varve_status read_edge(const struct binding *binding, const struct pin *pin,
                              const char *const *texts, varve_edge *out, varve_error *err)
{
    const char *kind = texts[0];
    const char *offset = texts[1];
    bool is_read;

    if (!*kind)
        return VARVE_OK;
    out->kind = kind[0] == 't' ? VARVE_EDGE_TIME : VARVE_EDGE_ROWS;
    if (out->kind == VARVE_EDGE_TIME)
        is_read = parse_interval(offset,
                                 binding->sql->in_utc ||
                                     !type_is_zoned(&pin->schema.fields[pin->time_column].type),
                                 &out->offset);
    else
        is_read = int64_parse(slice_of_text(offset), &out->offset) &&
                  out->offset >= (kind[0] == 's' ? -INT64_MAX : 0);
    if (strchr(kind, '-'))
        out->offset = -out->offset;
    return is_read ? VARVE_OK : refuse("a frame's offset", offset, err);
}

static varve_status list_columns(const struct binding *binding, struct arena *arena,
                                 struct type *out, varve_error *err)
{
    *out = (struct type){TYPE_STRUCT, .field_count = binding->column_count};
    TRY(ARENA_NEW(arena, out->fields, out->field_count, err));
    for (size_t i = 0; i < out->field_count; i++)
        out->fields[i] = binding->columns[i].field;
    return VARVE_OK;
}

/* Of a column so far, or an expression of them; NULL if the text is neither. */
static varve_status find_input_type(struct binding *binding, const char *text,
                                    const struct type **out, varve_error *err)
{
    struct type schema;

    TRY(list_columns(binding, &binding->arena, &schema, err));
    *out = text ? scan_input_type(&schema, &binding->arena, text) : NULL;
    return VARVE_OK;
}

static varve_status bind_window(struct binding *binding, const struct pin *pin,
                                const char *const *texts, varve_window *out, varve_error *err)
{
    const char *argument = texts[WINDOW_ARGUMENT];
    struct type type;

    out->function = texts[WINDOW_FUNCTION];
    out->column = *texts[WINDOW_COLUMN] ? texts[WINDOW_COLUMN] : NULL;
    out->ignore_nulls = *texts[WINDOW_IGNORE_NULLS] != '\0';

    const struct type *input;
    TRY(find_input_type(binding, out->column, &input, err));
    if (!windows_result_type(out->function, input, &type))
        return refuse("a window's column", texts[WINDOW_COLUMN], err);
    if (strcmp(out->function, DECAY_FUNCTION) == 0
            ? !parse_half_life(argument, &out->argument)
            : !int64_parse(slice_of_text(argument), &out->argument))
        return refuse("a window's argument", argument, err);
    TRY(read_edge(binding, pin, texts + WINDOW_START, &out->start, err));
    TRY(read_edge(binding, pin, texts + WINDOW_END, &out->end, err));

    const bool is_hugeint = input && strcmp(out->function, "sum") == 0 && type_is_integer(input);
    TRY(add_column(binding, "", NULL, &type, (struct bound_column){.is_hugeint = is_hugeint}, err));
    out->name = binding->columns[binding->column_count - 1].field.name;
    return VARVE_OK;
}

/* Whole partitions may be dropped before or after. */
static varve_status add_table_columns(struct binding *binding, const struct pin *pin,
                                      struct texts partition, bool before_read, varve_error *err)
{
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        const struct field *field = &pin->schema.fields[i];
        struct bound_column column = {.before_read = before_read,
                                      .commutes = binding->mode == READ_ASOF_WHERE ||
                                                  binding->mode == READ_SPANS};

        for (size_t j = 0; j < partition.count; j++)
            column.commutes |= strcmp(partition.items[j], field->name) == 0;
        TRY(add_column(binding, "", field->name, &field->type, column, err));
    }
    return VARVE_OK;
}

static varve_status bind_windows(struct binding *binding, const struct pin *pin,
                                 struct texts partition, struct texts texts,
                                 struct window_binding *self, varve_error *err)
{
    const size_t count = texts.count / WINDOW_TEXT_COUNT;
    varve_window *windows;

    TRY(ARENA_NEW(&binding->arena, binding->columns, 2 * self->table_columns + count, err));
    TRY(ARENA_NEW(&binding->arena, windows, count, err));
    TRY(add_table_columns(binding, pin, partition, false, err));
    for (size_t i = 0; i < count; i++)
        TRY(bind_window(binding, pin, texts.items + i * WINDOW_TEXT_COUNT, &windows[i], err));
    self->windows = (varve_window_options){.struct_size = sizeof self->windows,
                                           .windows = windows,
                                           .window_count = count,
                                           .partition_by = partition.items,
                                           .partition_count = partition.count,
                                           .period_us = binding->grouping.bucket_us};
    return add_table_columns(binding, pin, partition, true, err);
}

/* As-of joins. */

static varve_status bind_keys(struct arena *arena, struct texts pairs, varve_asof_options *join,
                              varve_error *err)
{
    const char **keys;

    join->key_count = pairs.count / 2;
    TRY(ARENA_NEW(arena, keys, pairs.count, err));
    for (size_t i = 0; i < 2 * join->key_count; i++)
        keys[i / 2 + i % 2 * join->key_count] = pairs.items[i];
    join->keys = keys;
    join->right_keys = keys + join->key_count;
    return VARVE_OK;
}

static varve_status bind_join(struct binding *binding, const struct pin *pin, struct texts pairs,
                              struct texts texts, struct window_binding *self, varve_error *err)
{
    const struct pin *right;

    if (texts.count != ASOF_TEXT_COUNT)
        return refuse("the join", "incomplete", err);
    self->right_table = texts.items[ASOF_TABLE];
    TRY(tables_pin(binding->sql, self->right_table, &right, err));
    self->right_fingerprint = right->fingerprint;
    self->join = (varve_asof_options){.struct_size = sizeof self->join,
                                      .time = texts.items[ASOF_TIME],
                                      .match = (varve_asof_match)(*texts.items[ASOF_MATCH] - '0'),
                                      .has_tolerance = strchr(texts.items[ASOF_MATCH], '=') != NULL,
                                      .keep_unmatched = *texts.items[ASOF_KEEP_UNMATCHED] != '\0'};
    TRY(bind_keys(&binding->arena, pairs, &self->join, err));

    const struct type *schema = &right->schema;
    TRY(ARENA_NEW(&binding->arena, binding->columns, self->table_columns + 2 * schema->field_count,
                  err));
    TRY(ARENA_NEW(&binding->arena, self->right_names, schema->field_count, err));
    TRY(add_table_columns(binding, pin, (struct texts){0}, false, err));
    for (size_t i = 0; i < schema->field_count; i++)
        TRY(add_column(binding, "", NULL, &schema->fields[i].type, (struct bound_column){0}, err));
    for (size_t i = 0; i < schema->field_count; i++) {
        TRY(add_column(binding, ASOF_RIGHT, schema->fields[i].name, &schema->fields[i].type,
                       (struct bound_column){.before_read = true}, err));
        self->right_names[i] =
            binding->columns[binding->column_count - 1].field.name + strlen(ASOF_RIGHT);
    }
    return VARVE_OK;
}

static varve_status bind_probes(struct binding *binding, const struct pin *pin, struct texts keys,
                                struct texts texts, struct window_binding *self, varve_error *err)
{
    self->probes = texts;
    self->join = (varve_asof_options){.struct_size = sizeof self->join,
                                      .keys = keys.items,
                                      .right_keys = keys.items,
                                      .key_count = keys.count};
    TRY(ARENA_NEW(&binding->arena, binding->columns, 2 * self->table_columns, err));
    TRY(add_table_columns(binding, pin, keys, false, err));
    return binding->mode == READ_SPANS ? VARVE_OK
                                       : add_table_columns(binding, pin, keys, true, err);
}

varve_status windows_bind(struct binding *binding, const struct pin *pin, struct texts keys,
                          struct texts windows, varve_error *err)
{
    struct window_binding *self;

    TRY(ARENA_NEW(&binding->arena, self, 1, err));
    binding->window = self;
    self->table_columns = pin->schema.field_count;
    if (binding->mode == READ_PROBED_WHERE || binding->mode == READ_SPANS)
        return bind_probes(binding, pin, keys, windows, self, err);
    return binding->mode == READ_ASOF_WHERE ? bind_join(binding, pin, keys, windows, self, err)
                                            : bind_windows(binding, pin, keys, windows, self, err);
}

/* Opening. */

/* The columns that DuckDB wants: first the table's, then the others. */
struct choice {
    struct arena arena;
    const char **names;
    size_t name_count;
    size_t *others; /* Counted from the end of the table's. */
    size_t other_count;
};

static varve_status choose(const struct binding *binding, const idx_t *wanted, struct read *read,
                           struct choice *out, varve_error *err)
{
    const size_t table_columns = binding->window->table_columns;

    TRY(ARENA_NEW(&out->arena, out->names, read->column_count, err));
    TRY(ARENA_NEW(&out->arena, out->others, read->column_count, err));
    for (size_t i = 0; i < read->column_count; i++) {
        const struct bound_column *column = &binding->columns[wanted[i]];
        size_t place = 0;

        if (column->before_read && !column->commutes)
            return windows_refuse_filter(err);
        if (wanted[i] >= table_columns && !column->before_read)
            continue;
        while (place < out->name_count && strcmp(out->names[place], column->field.name) != 0)
            place++;
        out->names[place] = column->field.name;
        out->name_count = MAX(out->name_count, place + 1);
        read->sources[i] = place;
    }
    for (size_t i = 0; i < read->column_count; i++) {
        if (wanted[i] < table_columns || binding->columns[wanted[i]].before_read)
            continue;
        read->sources[i] = out->name_count + out->other_count;
        out->others[out->other_count++] = wanted[i] - table_columns;
    }
    return VARVE_OK;
}

static varve_status open_windows(const struct binding *binding, const struct pin *pin,
                                 struct choice *choice, varve_progress progress, struct read *read,
                                 varve_error *err)
{
    varve_window_options options = binding->window->windows;
    const varve_filter filter = binding_filter(binding);
    varve_window *windows;

    /* Those that others may name are computed even if DuckDB does not want them. */
    bool are_stacked = false;
    for (size_t i = 0; i < options.window_count; i++)
        are_stacked |= options.windows[i].column && strchr(options.windows[i].column, '#');
    for (size_t i = 0; are_stacked && i < read->column_count; i++) {
        if (read->sources[i] >= choice->name_count)
            read->sources[i] =
                choice->name_count + choice->others[read->sources[i] - choice->name_count];
    }
    if (!are_stacked) {
        TRY(ARENA_NEW(&choice->arena, windows, choice->other_count, err));
        for (size_t i = 0; i < choice->other_count; i++)
            windows[i] = options.windows[choice->others[i]];
        options.windows = windows;
        options.window_count = choice->other_count;
    }
    options.columns = choice->names;
    options.column_count = choice->name_count;
    options.filter = &filter;
    options.dictionary_keys = !read->is_direct;
    options.progress = progress;
    return varve_window_open(pin->view, &options, &read->scan, err);
}

/* Takes the prefix off a name of the right table's, and counts the names of each side. */
static void unmark(const char **name, size_t named[2])
{
    const bool is_right = strncmp(*name, ASOF_RIGHT, strlen(ASOF_RIGHT)) == 0;

    *name += is_right ? strlen(ASOF_RIGHT) : 0;
    named[is_right]++;
}

static bool unmark_field(void *named, const struct field *field)
{
    unmark(&((struct field *)field)->name, named);
    return true;
}

static varve_status unmark_expression(const struct binding *binding, struct arena *arena,
                                      const char **text, size_t named[2], varve_error *err)
{
    const struct expression *condition;
    struct buf unmarked = {0};
    struct type schema;

    TRY(list_columns(binding, arena, &schema, err));
    TRY(expression_parse(arena, *text, &schema, &condition, err));
    expression_visit_fields(condition, unmark_field, named);
    expression_format(condition, false, &unmarked);
    *text = unmarked.failed ? NULL : arena_strdup(arena, buf_text(&unmarked));
    buf_reset(&unmarked);
    return *text ? VARVE_OK : error_no_memory(err);
}

static varve_status copy_filter(const struct binding *binding, struct arena *arena,
                                const varve_filter *filter, varve_filter *out, size_t named[2],
                                varve_error *err)
{
    varve_filter *children;

    *out = *filter;
    if (filter->op == VARVE_FILTER_EXPRESSION)
        TRY(unmark_expression(binding, arena, &out->column, named, err));
    else if (filter->column)
        unmark(&out->column, named);
    TRY(ARENA_NEW(arena, children, filter->child_count, err));
    out->children = children;
    for (size_t i = 0; i < filter->child_count; i++)
        TRY(copy_filter(binding, arena, &filter->children[i], &children[i], named, err));
    return VARVE_OK;
}

static varve_status split_filter(const struct binding *binding, struct arena *arena,
                                 varve_filter sides[2], varve_error *err)
{
    const varve_filter whole = binding_filter(binding);
    varve_filter *terms[2];

    for (size_t side = 0; side < 2; side++) {
        TRY(ARENA_NEW(arena, terms[side], whole.child_count, err));
        sides[side] = (varve_filter){.children = terms[side]};
    }
    for (size_t i = 0; i < whole.child_count; i++) {
        size_t named[2] = {0};
        varve_filter term;

        TRY(copy_filter(binding, arena, &whole.children[i], &term, named, err));
        if (named[0] && named[1])
            return windows_refuse_filter(err);
        terms[named[1] > 0][sides[named[1] > 0].child_count++] = term;
    }
    return VARVE_OK;
}

static varve_status open_join(const struct binding *binding, const struct pin *pin,
                              struct choice *choice, varve_progress progress, struct read *read,
                              varve_error *err)
{
    const struct window_binding *self = binding->window;
    varve_asof_options options = self->join;
    const struct pin *right;
    varve_filter filters[2];
    const char **right_names;

    TRY(tables_pin(binding->sql, self->right_table, &right, err));
    if (right->fingerprint != self->right_fingerprint)
        return error_set(err, VARVE_CONFLICT,
                         "the columns or settings of %s have changed; prepare the statement again",
                         self->right_table);
    TRY(split_filter(binding, &choice->arena, filters, err));
    TRY(ARENA_NEW(&choice->arena, right_names, choice->other_count, err));
    for (size_t i = 0; i < choice->other_count; i++)
        right_names[i] = self->right_names[choice->others[i]];
    options.columns = choice->names;
    options.column_count = choice->name_count;
    options.filter = &filters[0];
    options.right_columns = right_names;
    options.right_column_count = choice->other_count;
    options.right_filter = &filters[1];
    options.dictionary_keys = !read->is_direct;
    options.progress = progress;
    return varve_asof_open(pin->view, right->view, &options, &read->scan, err);
}

/* The rows that `probes` lists, as one batch. */
struct probes {
    struct batch_source source;
    struct arena arena;
    struct type schema;
    struct vector rows;
    bool are_given;
};

static varve_status give_probes(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    struct probes *self = (struct probes *)source;

    (void)err;
    *batch = self->are_given || !self->rows.length ? NULL : &self->rows;
    self->are_given = true;
    return VARVE_OK;
}

static void close_probes(struct batch_source *source)
{
    struct probes *self = (struct probes *)source;

    vector_reset(&self->rows);
    arena_reset(&self->arena);
    mem_free(self);
}

static varve_status read_probes(const struct window_binding *binding, const struct pin *pin,
                                size_t times, struct probes *self, varve_error *err)
{
    const size_t width = binding->join.key_count + times;

    self->schema = (struct type){TYPE_STRUCT, .field_count = width};
    TRY(ARENA_NEW(&self->arena, self->schema.fields, width, err));
    for (size_t i = 0; i < width; i++) {
        const int column = i + times < width ? type_find_name(&pin->schema, binding->join.keys[i])
                                             : pin->time_column;
        const struct field *field = &pin->schema.fields[MAX(column, 0)];
        const enum type_kind kind = field->type.kind == TYPE_INT ? TYPE_LONG : field->type.kind;

        if (column < 0 ||
            (kind != TYPE_STRING && kind != TYPE_LONG && !type_is_timestamp(&field->type)))
            return refuse("a column to join on", field->name, err);
        self->schema.fields[i] = (struct field){
            FIELD_ID_NONE, .name = i > binding->join.key_count ? "#last" : field->name,
            .type = {kind}};
    }
    TRY(vector_init(&self->rows, &self->schema, VECTOR_FLAT, err));
    self->rows.length = (binding->probes.count - 1) / width;
    for (size_t i = 0; i < self->rows.length * width; i++) {
        struct vector *column = &self->rows.children[i % width];
        struct value value = {.bytes = slice_of_text(binding->probes.items[1 + i])};

        if (column->type->kind != TYPE_STRING && !int64_parse(value.bytes, &value.integer))
            return refuse("a value to join on", binding->probes.items[1 + i], err);
        TRY(vector_append_value(column, &value, 1, err));
    }
    return VARVE_OK;
}

static varve_status open_probed(const struct binding *binding, const struct pin *pin,
                                struct choice *choice, varve_progress progress, struct read *read,
                                varve_error *err)
{
    varve_asof_options options = binding->window->join;
    const varve_filter filter = binding_filter(binding);
    struct ArrowArrayStream rows;
    struct probes *probes;

    if (binding->window->probes.count == 0) {
        const varve_scan_options all = {sizeof all, choice->names,     choice->name_count,
                                        &filter,    .any_order = true, .progress = progress};

        return varve_scan_open(pin->view, &all, &read->scan, err);
    }
    TRY(MEM_NEW(probes, 1, err));
    probes->source = (struct batch_source){&probes->schema, give_probes, close_probes};

    const varve_status rc =
        read_probes(binding->window, pin, 1 + (binding->mode == READ_SPANS), probes, err);
    if (rc != VARVE_OK) {
        close_probes(&probes->source);
        return rc;
    }
    TRY(arrow_stream_export(&probes->source, NULL, &rows, err));
    if (binding->mode == READ_SPANS) {
        const varve_spans_options within = {sizeof within, choice->names,    choice->name_count,
                                            &filter,       !read->is_direct, progress};

        return varve_spans_open(&rows, pin->view, &within, &read->scan, err);
    }
    options.columns = options.right_columns = choice->names;
    options.right_column_count = choice->name_count;
    options.right_filter = &filter;
    options.time = pin->schema.fields[pin->time_column].name;
    options.match = (varve_asof_match)(*binding->window->probes.items[0] - '0');
    options.progress = progress;
    return varve_asof_open_rows(&rows, pin->view, &options, &read->scan, err);
}

varve_status windows_open(const struct binding *binding, const struct pin *pin, const idx_t *wanted,
                          varve_progress progress, struct read *read, varve_error *err)
{
    struct choice choice = {0};
    varve_status rc;

    TRY_DONE(choose(binding, wanted, read, &choice, err));
    if (binding->mode == READ_WINDOW_WHERE)
        rc = open_windows(binding, pin, &choice, progress, read, err);
    else if (binding->mode == READ_ASOF_WHERE)
        rc = open_join(binding, pin, &choice, progress, read, err);
    else
        rc = open_probed(binding, pin, &choice, progress, read, err);
done:
    arena_reset(&choice.arena);
    return rc;
}
