#include "text/parse/dialect.h"

#include "base/limits.h"
#include "base/mem.h"
#include "text/infer/spelling.h"
#include "text/names.h"
#include "text/parse/json_rows.h"

#define HEAD_BYTES (64 * KIB)
#define HEAD_LINES 8

const char *text_format_name(enum text_format format)
{
    static const char *const names[] = {"empty", "csv", "json", "line", "parquet"};

    return names[format];
}

static enum text_format format_by_name(const char *name)
{
    static const struct {
        const char *extension;
        enum text_format format;
    } known[] = {
        {"csv", FORMAT_CSV},     {"tsv", FORMAT_CSV}, {"json", FORMAT_JSON}, {"jsonl", FORMAT_JSON},
        {"ndjson", FORMAT_JSON}, {"lp", FORMAT_LINE}, {"line", FORMAT_LINE},
    };
    size_t length = strlen(name);

    /* The second try looks before .gz or .zst. */
    for (int tries = 0; tries < 2; tries++) {
        const char *dot = memrchr(name, '.', length);

        if (!dot)
            break;
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            if (ascii_is_word(slice_of(dot + 1, (size_t)(name + length - dot - 1)),
                              known[i].extension))
                return known[i].format;
        }
        length = (size_t)(dot - name);
    }
    return FORMAT_UNKNOWN;
}

static varve_status format_by_content(struct slice head, enum text_format *out, varve_error *err)
{
    const struct slice text = ascii_trim(head);
    const struct slice after = ascii_trim(slice_of(text.data + 1, text.length - 1));
    struct sheets sheets = {0};
    size_t points = 0;

    if (text.data[0] == '{' ||
        (text.data[0] == '[' && (!after.length || after.data[0] == '{' || after.data[0] == ']'))) {
        *out = FORMAT_JSON;
        return VARVE_OK;
    }

    const varve_status rc = line_protocol_parse(head, &(struct line_filter){0}, &sheets, NULL);
    for (uint32_t i = 0; i < sheets.names.count; i++)
        points += sheet_row_count(sheets.items[i]);
    *out = points && points * sizeof(struct problem) >= sheets.problems.length ? FORMAT_LINE
                                                                               : FORMAT_CSV;
    sheets_reset(&sheets);
    return rc == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}

/* Whether an object ends where the first or the second line does; the first may be damaged. */
static bool has_object_a_line(struct slice head)
{
    struct cursor in = cursor_of(ascii_trim(head));

    if (cursor_peek(&in) == '[')
        return false;
    for (int tries = 0; tries < 2 && !cursor_done(&in); tries++) {
        const uint8_t *feed = memchr(in.at, '\n', cursor_rest(&in).length);
        const struct slice line =
            ascii_trim(slice_of(in.at, (size_t)((feed ? feed : in.end) - in.at)));
        bool in_array = false;

        if (cursor_peek(&in) == '{' && !memchr(line.data, '\r', line.length) &&
            line.data[line.length - 1] == '}' &&
            json_rows_cut_stream(line, &in_array) == line.length)
            return true;
        in.at = feed ? feed + 1 : in.end;
    }
    return false;
}

static varve_status refuse_binary(struct slice head, varve_error *err)
{
    static const struct {
        const char *magic;
        const char *what;
    } known[] = {
        {"PK\x03\x04", "a zip archive or an Excel workbook; unpack it, or save it as CSV"},
        {"\xD0\xCF\x11\xE0", "an Excel workbook; save it as CSV"},
        {"BZh91AY", "bzip2 data; unpack it, or use gzip or zstd"},
        {"\xFD\x37zXZ", "xz data; unpack it, or use gzip or zstd"},
        {"ARROW1", "an Arrow file; save it as Parquet"},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (slice_starts_with(head, slice_of_text(known[i].magic)))
            return error_set(err, VARVE_UNSUPPORTED, "this is %s", known[i].what);
    }
    return VARVE_OK;
}

static varve_status check_magic(struct text_file *file, varve_error *err)
{
    struct byte_stream *stream;
    struct buf head = {0};
    varve_status rc;

    TRY(byte_stream_open(&file->input, &stream, err));
    TRY_DONE(byte_stream_read(stream, 8, &head, err));
    if (slice_starts_with(buf_slice(&head), slice_of_text("PAR1")) && !file->format)
        file->format = FORMAT_PARQUET;
    rc = refuse_binary(buf_slice(&head), err);

done:
    buf_reset(&head);
    byte_stream_close(stream);
    return rc;
}

/* Reads some whole lines that are not blank, or everything. */
static varve_status read_head(struct input *input, size_t wanted_lines, struct buf *head,
                              varve_error *err)
{
    struct text_stream stream;
    size_t lines = 0;
    size_t whole = 0;
    varve_status rc;

    TRY_DONE(text_stream_open(&stream, input, err));
    while (!stream.ended && lines < wanted_lines && head->length <= LIMIT_VALUE_BYTES) {
        size_t at = head->length;

        TRY_DONE(text_stream_read(&stream, HEAD_BYTES, head, err));
        for (; at < head->length; at++) {
            const uint8_t c = head->data[at];

            if (c == '\n' || c == '\r') {
                lines += at > whole;
                whole = at + 1;
            }
        }
        /* JSON may be one endless line. */
        if (!lines && head->length && head->data[0] == '[' && memchr(head->data, '{', head->length))
            goto done;
    }
    if (!stream.ended && !lines) {
        rc = error_line_too_long(err);
        error_prefix(err, "line 1");
    } else if (!stream.ended) {
        head->length = whole;
    }

done:
    text_stream_close(&stream);
    return rc;
}

static varve_status sniff_text(struct arena *arena, struct text_file *file, struct buf *head,
                               const struct text_options *options, varve_error *err)
{
    TRY(read_head(&file->input, HEAD_LINES + (size_t)options->header_line, head, err));
    if (!ascii_trim(buf_slice(head)).length) {
        file->format = FORMAT_UNKNOWN;
        return VARVE_OK;
    }
    if (!file->format)
        file->format = format_by_name(file->input.name);
    if (!file->format)
        TRY(format_by_content(buf_slice(head), &file->format, err));
    if (file->format == FORMAT_CSV) {
        TRY(csv_sniff(arena, csv_terminate(head), options, &file->csv, err));
        file->data_offset = file->csv.data_offset;
        file->data_line = file->csv.data_line;
        return VARVE_OK;
    }

    /* Programs write these formats, so a stray byte in them is damage and not a code page. */
    if (!file->input.encoding || file->input.encoding_guessed)
        file->input.encoding = ENCODING_UTF8;
    file->is_json_lines = file->format == FORMAT_JSON && has_object_a_line(buf_slice(head));
    return VARVE_OK;
}

varve_status text_file_sniff(struct arena *arena, struct text_file *file,
                             const struct text_options *options, varve_error *err)
{
    struct buf head = {0};

    *file = (struct text_file){.input = file->input, .format = options->format};
    file->input.encoding = options->encoding;

    varve_status rc = check_magic(file, err);
    if (rc == VARVE_OK && file->format != FORMAT_PARQUET)
        rc = sniff_text(arena, file, &head, options, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", file->input.name);
    buf_reset(&head);
    return rc;
}

static bool has_name(const struct csv_dialect *csv, struct slice name)
{
    for (size_t i = 0; i < csv->column_count; i++) {
        if (slice_equal(slice_of_text(csv->names[i]), name))
            return true;
    }
    return false;
}

static varve_status align_names(struct csv_dialect *csv, struct intern *known, struct arena *arena,
                                varve_error *err)
{
    uint32_t id;

    for (size_t i = 0; i < csv->column_count; i++) {
        const int found = names_find_key(known, slice_of_text(csv->names[i]));

        if (found < 0 || has_name(csv, intern_key(known, (uint32_t)found)))
            continue;

        const struct slice name = intern_key(known, (uint32_t)found);
        csv->names[i] = arena_copy(arena, name.data, name.length);
        if (!csv->names[i])
            return error_no_memory(err);
    }
    for (size_t i = 0; i < csv->column_count; i++)
        TRY(intern_add(known, slice_of_text(csv->names[i]), &id, err));
    return VARVE_OK;
}

/* Adds the names that are alike and yet stand side by side. */
static varve_status keep_apart(const char *const *names, size_t count, struct intern *known,
                               varve_error *err)
{
    uint32_t id;

    for (size_t i = 0; i < count; i++) {
        const struct slice name = slice_of_text(names[i]);

        if (names_is_one_of(name, names, i) || names_is_one_of(name, names + i + 1, count - i - 1))
            TRY(intern_add(known, name, &id, err));
    }
    return VARVE_OK;
}

static bool has_same_names(const struct csv_dialect *a, const struct csv_dialect *b)
{
    for (size_t i = 0; i < MIN(a->column_count, b->column_count); i++) {
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    }
    return a->column_count == b->column_count;
}

varve_status text_files_align_names(struct text_file *files, size_t count, const struct type *table,
                                    struct arena *arena, varve_error *err)
{
    struct intern known = {0};
    const char **names;
    varve_status rc = VARVE_OK;

    if (count < 2)
        return VARVE_OK;
    if (table) {
        TRY_DONE(names_as_written(arena, table, &names, err));
        TRY_DONE(keep_apart(names, table->field_count, &known, err));
    }
    for (size_t i = 0; i < count; i++) {
        if (!i || !has_same_names(&files[i - 1].csv, &files[i].csv))
            TRY_DONE(keep_apart(files[i].csv.names, files[i].csv.column_count, &known, err));
    }
    for (size_t i = 0; i < count; i++)
        TRY_DONE(align_names(&files[i].csv, &known, arena, err));

done:
    intern_reset(&known);
    return rc;
}

size_t text_file_cut(const struct text_file *file, struct buf *text, bool *in_array)
{
    if (file->format == FORMAT_CSV)
        return csv_cut(file->csv.delimiter, csv_terminate(text));
    if (file->format == FORMAT_LINE)
        return line_protocol_cut(buf_slice(text));
    if (file->format == FORMAT_JSON && !file->is_json_lines)
        return json_rows_cut_stream(buf_slice(text), in_array);

    const uint8_t *feed = memrchr(text->data, '\n', text->length);
    return feed ? (size_t)(feed + 1 - text->data) : 0;
}

/* What the rows say for themselves stands. */
static varve_status fill_from_folder(const struct text_file *file,
                                     const struct folder_column *folder, struct sheet *sheet,
                                     varve_error *err)
{
    const struct slice name = slice_of_text(folder->name);
    const struct slice text = slice_of_text(folder->value ? folder->value : "");
    const enum cell_kind kind = spelling_is_plain_integer(text) ? CELL_BARE : CELL_QUOTED;
    const struct cell given = {text.data, (uint32_t)text.length, folder->value ? kind : CELL_NULL};
    struct cell_column *column;

    if (names_is_one_of(name, file->csv.names, file->csv.column_count))
        return VARVE_OK;
    TRY(sheet_member(sheet, &sheet->root, name, &(uint32_t){0}, &column, err));

    size_t own = column_cell_count(column);
    TRY(buf_resize(&column->cells, sheet_row_count(sheet) * sizeof given, err));
    for (uint32_t row = sheet_row_count(sheet); row-- > 0;) {
        struct cell *cells = column_cells(column);

        cells[row] = own && cells[own - 1].slot == row ? cells[--own] : given;
        cells[row].slot = row;
    }
    return VARVE_OK;
}

varve_status text_file_parse(const struct text_file *file, struct buf *header, struct buf *text,
                             bool in_array, bool is_last, const struct line_filter *filter,
                             struct sheets *out, varve_error *err)
{
    const struct slice rows = csv_terminate(text);

    sheets_begin(out, rows);
    if (file->format == FORMAT_LINE)
        return line_protocol_parse(rows, filter, out, err);
    if (file->format == FORMAT_CSV)
        TRY(csv_parse(&file->csv, header->length ? csv_terminate(header) : buf_slice(header), rows,
                      out, err));
    else if (file->is_json_lines)
        TRY(json_rows_parse_lines(rows, out, err));
    else
        TRY(json_rows_parse_stream(rows, in_array, is_last && !file->is_piece, out, err));
    for (const struct folder_column *at = file->folders; at && out->names.count; at = at->next)
        TRY(fill_from_folder(file, at, out->items[0], err));
    return VARVE_OK;
}
