/* COPY from and to the client. Rows come in by INSERT statements in one transaction, so they meet
 * the same checks as any others. Each takes a bounded JSON array of text for each column, which
 * costs far less than a list of VALUES. */
#include <inttypes.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "serve/postgres/postgres.h"

#define INSERT_BYTES (4 * MIB)

struct loader {
    struct connection *connection;
    const char *table;
    struct copy_reader reader;
    struct ArrowSchema schema;
    struct encoder columns; /* For their types, from the first row on. */
    struct buf statement;
    struct buf *arrays; /* For each column, not yet closed. */
    size_t bytes;       /* In those. */
    struct buf text;
    uint64_t rows;
};

static void put_response(struct buf *out, char type, bool is_binary, size_t columns)
{
    const size_t place = message_begin(out, type);

    put_integer(out, is_binary, 1);
    put_integer(out, columns, 2);
    for (size_t i = 0; i < columns; i++)
        put_integer(out, is_binary, 2);
    message_end(out, place);
}

static void put_select(const outline *statement, struct buf *out)
{
    const char *columns = outline_text(statement, "columns");

    if (outline_text(statement, "query"))
        buf_put_text(out, outline_text(statement, "query"));
    else
        buf_put_format(out, "SELECT %s FROM %s", columns ? columns : "*",
                       outline_text(statement, "table"));
}

/* The table reads times from text itself, and more exactly than a cast. */
static void put_conversion(const struct wire_field *field, size_t number, struct buf *out)
{
    const uint32_t oid = field->oid;
    const int32_t digits = field->modifier - 4;

    if (field->item_oid)
        buf_put_format(
            out,
            "list_transform(regexp_extract_all(c%zu, '\"(?:[^\"\\\\]|\\\\.)*\"|[^,{}]+'), "
            "lambda item: %s(CASE WHEN item[1] = '\"' THEN regexp_replace(item[2:-2], "
            "'\\\\(.)', '\\1', 'g') WHEN upper(trim(item)) <> 'NULL' THEN trim(item) END%s))",
            number, field->item_oid == OID_BYTEA ? "unhex" : "",
            field->item_oid == OID_BYTEA ? "[3:]" : "");
    else if (oid == OID_BYTEA)
        buf_put_format(out, "if(starts_with(c%zu, '\\x'), unhex(c%zu[3:]), c%zu::BLOB)", number,
                       number, number);
    else
        buf_put_format(out, "c%zu", number);
    if ((oid == OID_NUMERIC || field->item_oid == OID_NUMERIC) && digits > 0)
        buf_put_format(out, "::DECIMAL(%d, %d)%s", digits >> 16, digits & UINT16_MAX,
                       field->item_oid ? "[]" : "");
    else if (oid != OID_DATE && oid != OID_TIME && oid != OID_TIMESTAMP && oid != OID_TIMESTAMPTZ)
        wire_type_put_cast(oid, out);
}

/* Only the first row shows whether the rows leave out a table's ingest time. */
static varve_status finish_statement(struct loader *self)
{
    const size_t count = self->reader.field_count;
    varve_error *err = &self->connection->error;

    buf_clear(&self->text);
    buf_put(&self->text, self->statement.data, self->statement.length);
    for (size_t i = 0; i < count; i++)
        buf_put_format(&self->text, "%s$%zu", i ? ", " : "VALUES (", i + 1);
    buf_put_byte(&self->text, ')');
    TRY(buf_check(&self->text, err));
    TRY(varve_sql_describe(self->connection->sql, buf_text(&self->text), &self->schema, NULL, err));
    TRY(encoder_init(&self->columns, &self->schema, err));
    TRY(ARENA_NEW(&self->columns.arena, self->arrays, self->columns.count, err));
    for (size_t i = 0; i < self->columns.count; i++) {
        buf_put_text(&self->statement, i ? ", " : "SELECT ");
        put_conversion(&self->columns.fields[i], i + 1, &self->statement);
        buf_put_format(&self->statement, " AS \"#%zu\"", i + 1);
    }
    for (size_t i = 1; i <= self->columns.count; i++)
        buf_put_format(&self->statement,
                       "%sunnest(from_json($%zu::VARCHAR, '[\"VARCHAR\"]')) AS c%zu",
                       i > 1 ? ", " : " FROM (SELECT ", i, i);
    buf_put_byte(&self->statement, ')');
    return buf_check(&self->statement, err);
}

static varve_status put_row(struct loader *self)
{
    const struct copy_reader *reader = &self->reader;
    varve_error *err = &self->connection->error;

    if (reader->field_count != self->columns.count)
        return error_set(err, VARVE_INVALID, "it has %zu fields, and the first had %zu",
                         reader->field_count, self->columns.count);
    for (size_t i = 0; i < reader->field_count; i++) {
        const struct wire_field *field = &self->columns.fields[i];
        const uint32_t oid = field->oid;
        struct json_writer json = {&self->arrays[i]};
        struct slice value = reader->fields[i];

        if (reader->format.is_binary && value.data) {
            buf_clear(&self->text);
            TRY(value_put_text(oid, value, &self->text, err));
            value = slice_of(buf_text(&self->text), self->text.length);
        }
        buf_put_byte(json.out, json.out->length ? ',' : '[');
        if (value.data) {
            TRY(value_check(oid, field->modifier, value, err));
            if (field->item_oid)
                TRY(value_check_array(field->item_oid, field->modifier, value, err));
            if (oid == OID_TIMESTAMP || oid == OID_TIME)
                value = value_without_offset(value);
            json_put_slice(&json, value);
        } else {
            json_put_null(&json);
        }
        self->bytes += value.length + sizeof "null";
    }
    self->rows++;
    return VARVE_OK;
}

static varve_status insert(struct loader *self, bool is_last)
{
    struct connection *connection = self->connection;
    varve_sql_options options = {sizeof options, .text_parameter_count = self->columns.count};
    struct arena arena = {0};
    varve_property *values;
    uint64_t changed;
    varve_status rc;

    if (!self->bytes)
        return VARVE_OK;
    if (!is_last)
        TRY(implicit_begin(connection, self->table));
    TRY(ARENA_NEW(&arena, values, self->columns.count, &connection->error));
    for (size_t i = 0; i < self->columns.count; i++) {
        buf_put_byte(&self->arrays[i], ']');
        values[i].value = buf_text(&self->arrays[i]);
        TRY_DONE(buf_check(&self->arrays[i], &connection->error));
    }
    options.text_parameters = values;
    TRY_DONE(varve_sql_query(connection->sql, buf_text(&self->statement), &options, NULL,
                             &connection->error));
    for (size_t i = 0; i < self->columns.count; i++)
        buf_clear(&self->arrays[i]);
    self->bytes = 0;
    rc = execute_read_outcome(connection, &changed);
done:
    arena_reset(&arena);
    return rc;
}

static varve_status take_rows(struct loader *self, bool is_last)
{
    struct connection *connection = self->connection;

    for (bool has_row;;) {
        varve_status rc = copy_reader_next(&self->reader, is_last, &has_row, &connection->error);

        if (rc == VARVE_OK && !has_row)
            return VARVE_OK;
        if (rc == VARVE_OK && !self->rows)
            TRY(finish_statement(self));
        if (rc == VARVE_OK)
            rc = put_row(self);
        if (rc != VARVE_OK)
            error_prefix(&connection->error, "row %" PRIu64 " of the COPY", self->rows + 1);
        TRY(with_state(connection, "22P04", rc));
        if (self->bytes > INSERT_BYTES)
            TRY(insert(self, false));
    }
}

static varve_status load(struct loader *self)
{
    struct connection *connection = self->connection;
    const size_t most = (size_t)connection->server->settings.max_body_bytes;

    for (;;) {
        struct reader body = {0};
        char type;

        TRY(link_read(connection, &type, &body.rest));
        TRY(login_check(connection));
        TRY(connection_check_progress(connection));
        if (type == 'c') {
            TRY(take_rows(self, true));
            return insert(self, true);
        }
        if (type == 'f')
            return FAIL(connection, "57014", "COPY from stdin failed: %.200s", reader_text(&body));
        if (type == 'H' || type == 'S')
            continue;
        if (type != 'd')
            return FAIL(connection, "08P01", "a message of type %d came during a COPY", type);
        TRY(copy_reader_add(&self->reader, body.rest, &connection->error));
        TRY(take_rows(self, false));
        if (self->reader.input.length - self->reader.start > most)
            return FAIL(connection, "54000", "a row of the COPY is longer than --max-body");
    }
}

/* A token that cannot read cannot be told. */
static varve_status count_columns(struct loader *self, const outline *statement, size_t *count)
{
    struct connection *connection = self->connection;
    struct ArrowSchema columns;

    if (!(connection->grant.access & VARVE_ACCESS_READ))
        return VARVE_OK;
    put_select(statement, &self->text);
    TRY(buf_check(&self->text, &connection->error));
    TRY(varve_sql_describe(connection->sql, buf_text(&self->text), NULL, &columns,
                           &connection->error));
    *count = (size_t)columns.n_children;
    columns.release(&columns);
    return VARVE_OK;
}

varve_status copy_in(struct connection *connection, const outline *statement, uint64_t *rows)
{
    const char *columns = outline_text(statement, "columns");
    struct loader self = {connection, outline_text(statement, "table")};
    size_t count = 0;
    varve_status rc;

    portals_set_aside(connection);
    TRY(copy_format_read(json_object_get(statement, "options"), &self.reader.format,
                         &connection->error));
    TRY_DONE(count_columns(&self, statement, &count));
    buf_put_format(&self.statement, "INSERT INTO %s %s%s%s ", self.table, columns ? "(" : "",
                   columns ? columns : "", columns ? ")" : "");
    put_response(&connection->out, 'G', self.reader.format.is_binary, count);
    connection->is_copying = true;
    rc = load(&self);
    connection->is_copying = false;
    *rows = self.rows;
done:
    for (size_t i = 0; self.arrays && i < self.columns.count; i++)
        buf_reset(&self.arrays[i]);
    encoder_reset(&self.columns);
    if (self.schema.release)
        self.schema.release(&self.schema);
    buf_reset(&self.text);
    buf_reset(&self.statement);
    copy_reader_reset(&self.reader);
    return rc;
}

static void put_header(const struct encoder *encoder, struct buf *out)
{
    const size_t place = message_begin(out, 'd');

    for (size_t i = 0; i < encoder->count; i++) {
        copy_put_field(encoder->copy, slice_of_text(encoder->fields[i].name), out);
        buf_put_byte(out, i + 1 < encoder->count ? (uint8_t)encoder->copy->delimiter : '\n');
    }
    message_end(out, place);
}

static varve_status send_all(struct connection *connection, struct portal *portal, uint64_t *rows)
{
    struct encoder *encoder = &portal->encoder;
    struct buf *out = &connection->out;

    put_response(out, 'H', encoder->copy->is_binary, encoder->count);
    if (encoder->copy->has_header)
        put_header(encoder, out);
    encoder->owes_signature = encoder->copy->is_binary;
    TRY(portal_send(connection, portal, 0, rows));
    if (encoder->copy->is_binary) {
        const size_t place = encoder_begin_copy_data(encoder, out);

        put_integer(out, UINT16_MAX, 2);
        message_end(out, place);
    }
    message_put_empty(out, 'c');
    return VARVE_OK;
}

varve_status copy_out(struct connection *connection, struct portal *portal, uint64_t *rows)
{
    struct copy_format *format;
    struct buf text = {0};

    TRY(ARENA_NEW(&portal->arena, format, 1, &connection->error));
    TRY(copy_format_read(json_object_get(portal->outline, "options"), format, &connection->error));
    put_select(portal->outline, &text);

    varve_status rc = buf_check(&text, &connection->error);
    if (rc == VARVE_OK)
        rc = portal_start(connection, portal, buf_text(&text));
    buf_reset(&text);
    TRY(rc);
    portal->encoder.copy = format;
    return send_all(connection, portal, rows);
}
