#include "text/infer/survey.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/utf8.h"

#define EXAMPLE_BYTES 60

/* Of all sheets together. Each parser bounds only what one chunk adds. */
#define SURVEY_COLUMNS_MAX (10 * LIMIT_COLUMNS)

/* The tally of one column of one chunk. */
struct finding {
    struct tally tally;
    const struct cell *first[SHAPE_COUNT];
    struct finding *members;
    struct finding *element;
};

static bool is_present(const struct cell_column *column)
{
    return column->cells.length || column->declared;
}

static varve_status examine(struct arena *arena, const struct cell_column *column,
                            const char *pattern, struct finding *out, varve_error *err)
{
    out->tally = tally_empty();
    tally_column(&out->tally, column, pattern, out->first);
    TRY(ARENA_NEW(arena, out->members, column->names.count, err));
    for (uint32_t i = 0; i < column->names.count; i++) {
        if (is_present(column->members[i]))
            TRY(examine(arena, column->members[i], pattern, &out->members[i], err));
    }
    if (!column_element_count(column))
        return VARVE_OK;
    TRY(ARENA_NEW(arena, out->element, 1, err));
    return examine(arena, column->element, pattern, out->element, err);
}

static varve_status examine_chunk(const void *context, struct chunk_of_text *chunk,
                                  varve_error *err)
{
    const struct text_options *options = context;
    struct sheets *sheets = &chunk->sheets;
    struct finding *findings;

    TRY(ARENA_NEW(&sheets->arena, findings, sheets->names.count, err));
    for (uint32_t i = 0; i < sheets->names.count; i++) {
        const struct sheet *sheet = sheets->items[i];

        if (!sheet_row_count(sheet))
            continue;
        TRY(examine(&sheets->arena, &sheet->root, options->time_pattern, &findings[i], err));
        findings[i].tally.counts[SHAPE_OBJECT] = sheet_row_count(sheet);
    }
    chunk->result = findings;
    return VARVE_OK;
}

struct merger {
    struct survey *survey;
    const struct chunk_of_text *chunk;
    const struct sheet *sheet;
};

static varve_status evidence_new(struct survey *survey, struct evidence **out, varve_error *err)
{
    if (++survey->column_count > SURVEY_COLUMNS_MAX)
        return error_set(err, VARVE_LIMIT, "more than the limit of %d columns", LIMIT_COLUMNS);
    TRY(ARENA_NEW(&survey->arena, *out, 1, err));
    (*out)->tally = tally_empty();
    return VARVE_OK;
}

static varve_status find_member(struct survey *survey, struct evidence *parent, struct slice name,
                                struct evidence **out, varve_error *err)
{
    uint32_t id = parent->names.count;

    if (!intern_find(&parent->names, name, &id)) {
        TRY(MEM_GROW(parent->members, parent->member_capacity, parent->names.count + 1, err));
        TRY(evidence_new(survey, &parent->members[parent->names.count], err));
        TRY(intern_add(&parent->names, name, &id, err));
    }
    *out = parent->members[id];
    return VARVE_OK;
}

static varve_status keep_example(const struct merger *merger, const struct cell_column *column,
                                 const struct cell *cell, const struct example **out,
                                 varve_error *err)
{
    struct arena *arena = &merger->survey->arena;
    const struct sheet_row row = sheet_row_at(merger->sheet, column_row_of(column, cell->slot));
    const struct slice text = utf8_truncate(cell_text(cell), EXAMPLE_BYTES);
    struct example *example;

    TRY(ARENA_NEW(arena, example, 1, err));
    example->place = arena_format(arena, "%s: line %" PRIu64, merger->chunk->file->input.name,
                                  merger->chunk->first_line + row.line);
    example->text = arena_copy(arena, text.data, text.length);
    *out = example;
    return example->place && example->text ? VARVE_OK : error_no_memory(err);
}

/* A bit for each delimiter, and for dates within that, for each separator and kind of clock. A date
 * that settles the order stands for those with the same clock, or where either has none; and in a
 * lone file, for any clock. */
static uint64_t styles_of(const struct merger *merger, enum shape shape, struct slice text)
{
    static const char delimiters[] = ";,\t";
    static const char separators[] = "./";
    const size_t dialect = strcspn(delimiters, (char[]){merger->chunk->file->csv.delimiter, 0});
    size_t at = 0;

    if (shape < SHAPE_DAY_FIRST || shape > SHAPE_EITHER_FIRST)
        return UINT64_C(1) << dialect;
    while (at + 1 < text.length && !ascii_is_digit(text.data[at]))
        at++;
    while (at + 1 < text.length && ascii_is_digit(text.data[at]))
        at++;

    const size_t separator = strcspn(separators, (char[]){(char)text.data[at], 0});
    const struct slice rest = slice_of(text.data + at, text.length - at);
    uint64_t clocks = shape == SHAPE_EITHER_FIRST ? 1 : 7;
    if (merger->survey->has_many_files && memchr(rest.data, ':', rest.length)) {
        const bool has_half_days =
            memchr(rest.data, 'M', rest.length) || memchr(rest.data, 'm', rest.length);

        clocks = (has_half_days ? 4U : 2U) | (shape != SHAPE_EITHER_FIRST);
    }
    return clocks << 3 * (dialect * sizeof separators + separator);
}

static varve_status merge(const struct merger *merger, const struct cell_column *column,
                          const struct finding *finding, struct evidence *into, varve_error *err)
{
    tally_merge(&into->tally, &finding->tally);
    into->unnamed = column->unnamed;
    if (!into->last_file && merger->survey->file &&
        merger->survey->file != merger->survey->first_file)
        into->lacked_by = merger->survey->first_file->input.name;
    into->last_file = merger->chunk->file;
    for (size_t i = 0; i < SHAPE_COUNT; i++) {
        if (!finding->first[i])
            continue;
        into->tally.styles[i] |= styles_of(merger, (enum shape)i, cell_text(finding->first[i]));
        if (!into->examples[i])
            TRY(keep_example(merger, column, finding->first[i], &into->examples[i], err));
    }
    for (uint32_t i = 0; i < column->names.count; i++) {
        struct evidence *member;

        if (!is_present(column->members[i]))
            continue;
        TRY(find_member(merger->survey, into, intern_key(&column->names, i), &member, err));
        TRY(merge(merger, column->members[i], &finding->members[i], member, err));
    }
    if (!finding->element)
        return VARVE_OK;
    if (!into->element)
        TRY(evidence_new(merger->survey, &into->element, err));
    return merge(merger, column->element, finding->element, into->element, err);
}

static varve_status merge_chunk(struct survey *survey, const struct chunk_of_text *chunk,
                                varve_error *err)
{
    const struct sheets *sheets = &chunk->sheets;
    const struct finding *findings = chunk->result;

    buf_clear(&survey->header);
    if (sheets->header.length)
        TRY(buf_append(&survey->header, sheets->header.data, sheets->header.length, err));
    survey->has_semicolons |= chunk->file->csv.delimiter == ';';
    for (uint32_t i = 0; i < sheets->names.count; i++) {
        const struct merger merger = {survey, chunk, sheets->items[i]};
        const uint32_t rows = sheet_row_count(merger.sheet);
        struct evidence *sheet;

        if (!rows)
            continue;
        survey->text_bytes += (uint64_t)(sheet_row_at(merger.sheet, rows - 1).data -
                                         sheet_row_at(merger.sheet, 0).data);
        TRY(find_member(survey, &survey->root, intern_key(&sheets->names, i), &sheet, err));
        TRY(merge(&merger, &merger.sheet->root, &findings[i], sheet, err));
    }
    return VARVE_OK;
}

/* Closes the file that had rows last, and goes on to `next`, which may be NULL. */
static void turn_to_file(struct survey *survey, const struct text_file *next)
{
    const struct evidence *sheet = survey->root.names.count ? survey->root.members[0] : NULL;

    for (uint32_t i = 0; survey->file && sheet && i < sheet->names.count; i++) {
        if (sheet->members[i]->last_file != survey->file)
            sheet->members[i]->lacked_by = survey->file->input.name;
    }
    survey->first_file = survey->first_file ? survey->first_file : next;
    survey->file = next;
}

varve_status survey_run(const struct text_set *set, struct survey *out, varve_error *err)
{
    const struct pass pass = {
        .set = *set, .stage = "checking", .work = examine_chunk, .context = set->options};
    struct chunk_reader *reader;
    struct chunk_of_text *chunk;
    varve_status rc;

    *out = (struct survey){.has_many_files = set->file_count > 1};
    TRY(chunks_open(&pass, &reader, err));
    for (;;) {
        TRY_DONE(chunks_next(reader, &chunk, err));
        if (!chunk)
            break;
        if (chunk->file != out->file && chunk->sheets.names.count &&
            sheet_row_count(chunk->sheets.items[0]))
            turn_to_file(out, chunk->file);
        TRY_DONE(merge_chunk(out, chunk, err));
    }
    if (out->file)
        turn_to_file(out, NULL);

done:
    chunks_close(reader);
    if (rc != VARVE_OK)
        survey_reset(out);
    return rc;
}

varve_status survey_add_sheets(struct survey *survey, struct sheets *sheets, const char *name,
                               const struct text_options *options, varve_error *err)
{
    const struct text_file file = {.input.name = name};
    struct chunk_of_text chunk = {.file = &file, .first_line = 1, .sheets = *sheets};
    const varve_status rc = examine_chunk(options, &chunk, err);

    *sheets = chunk.sheets;
    return rc == VARVE_OK ? merge_chunk(survey, &chunk, err) : rc;
}

static void evidence_reset(struct evidence *evidence)
{
    for (uint32_t i = 0; i < evidence->names.count; i++)
        evidence_reset(evidence->members[i]);
    if (evidence->element)
        evidence_reset(evidence->element);
    mem_free(evidence->members);
    intern_reset(&evidence->names);
}

void survey_reset(struct survey *survey)
{
    evidence_reset(&survey->root);
    buf_reset(&survey->header);
    arena_reset(&survey->arena);
    *survey = (struct survey){0};
}

const struct example *evidence_example(const struct evidence *column, unsigned shapes)
{
    for (unsigned i = SHAPE_COUNT; i-- > 0;) {
        if (shapes & SHAPE_BIT(i) && column->examples[i])
            return column->examples[i];
    }
    return NULL;
}
