#include "text/parse/chunks.h"

#include <inttypes.h>

#include "base/mem.h"

#define LONGEST_READ (8 * MIB)

/* A chunk's cells and vectors take several times the room of its text. */
#define CHUNK_GROWTH 16

struct slot {
    struct chunk_of_text chunk;
    const struct pass *pass;
    struct pool_job job;
    struct buf text;
    struct buf header; /* The one that the text was parsed under. */
    bool in_array;
    bool is_first; /* Of its file. */
    bool is_last;
    bool is_read;
    uint64_t bytes_done;

    varve_status status;
    varve_error error;
};

struct chunk_reader {
    struct pass pass;
    struct slot *slots;
    size_t slot_count;
    size_t filled; /* These count chunks from the start of the pass. */
    size_t delivered;
    size_t bytes_ahead;
    uint64_t line;
    struct buf header; /* In force after the chunks that were delivered; see csv_parse. */
    const struct text_file *header_file;

    size_t next_file;
    struct text_stream stream;
    struct buf rest; /* Read, but after the last cut. */
    bool in_array;
    uint64_t bytes_before; /* Of earlier files. */
    uint64_t bytes_total;
};

varve_status chunks_open(const struct pass *pass, struct chunk_reader **out, varve_error *err)
{
    const unsigned threads = pool_threads(pass->set.runtime->pool);
    struct chunk_reader *reader;

    *out = NULL;
    TRY(MEM_NEW(reader, 1, err));
    reader->pass = *pass;
    if (!pass->set.chunk_bytes)
        reader->pass.set.chunk_bytes = CHUNK_BYTES;
    reader->slot_count = threads > 1 ? 3 * threads : 1;
    reader->slot_count = MIN(reader->slot_count,
                             1 + pass->set.runtime->memory_limit / 4 / CHUNK_GROWTH / CHUNK_BYTES);
    for (size_t i = 0; i < pass->set.file_count; i++)
        reader->bytes_total += pass->set.files[i].input.size;
    if (MEM_NEW(reader->slots, reader->slot_count, err) != VARVE_OK) {
        mem_free(reader);
        return VARVE_NO_MEMORY;
    }
    *out = reader;
    return VARVE_OK;
}

void chunks_close(struct chunk_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->slot_count; i++) {
        struct slot *slot = &reader->slots[i];

        pool_cancel(reader->pass.set.runtime->pool, &slot->job);
        vector_reset(&slot->chunk.batch);
        sheets_reset(&slot->chunk.sheets);
        buf_reset(&slot->text);
        buf_reset(&slot->header);
    }
    text_stream_close(&reader->stream);
    buf_reset(&reader->header);
    buf_reset(&reader->rest);
    mem_free(reader->slots);
    mem_free(reader);
}

static varve_status parse_slot(struct slot *slot, varve_error *err)
{
    struct chunk_of_text *chunk = &slot->chunk;
    const struct pass *pass = slot->pass;

    TRY(text_file_parse(chunk->file, &slot->header, &slot->text, slot->in_array, slot->is_last,
                        &pass->filter, &chunk->sheets, err));
    chunk->unparsed = chunk->sheets.problems.length / sizeof(struct problem);

    const uint32_t lines = chunk->sheets.line;
    chunk->sheets.line = 0;
    TRY(sheets_apply_options(&chunk->sheets, pass->set.options, err));
    TRY(pass->work(pass->context, chunk, err));
    chunk->sheets.line = lines;
    return VARVE_OK;
}

static void run_slot(void *context)
{
    struct slot *slot = context;

    slot->status = parse_slot(slot, &slot->error);
}

/* Opens a file and reads past what stands before its rows. */
static varve_status open_file(struct chunk_reader *reader, struct text_file *file, varve_error *err)
{
    struct buf *rest = &reader->rest;

    TRY(text_stream_open(&reader->stream, &file->input, err));
    reader->in_array = file->starts_in_array;
    if (!file->data_offset)
        return VARVE_OK;
    while (rest->length <= file->data_offset && !reader->stream.ended)
        TRY(text_stream_read(&reader->stream, 4 * KIB, rest, err));

    const size_t skipped = MIN(file->data_offset, rest->length);
    rest->length -= skipped;
    memmove(rest->data, rest->data + skipped, rest->length);
    return VARVE_OK;
}

static varve_status copy_header(struct buf *to, struct slice header, varve_error *err)
{
    buf_clear(to);
    return header.length ? buf_append(to, header.data, header.length, err) : VARVE_OK;
}

static varve_status read_slot(struct chunk_reader *reader, struct slot *slot, varve_error *err)
{
    struct text_file *file = &reader->pass.set.files[reader->next_file];
    struct buf *text = &slot->text;
    size_t wanted = reader->pass.set.chunk_bytes;
    size_t cut = 0;

    slot->chunk.file = file;
    slot->chunk.sheets.line = 0;
    slot->is_first = !reader->stream.bytes;
    buf_clear(text);
    if (slot->is_first)
        TRY(open_file(reader, file, err));
    slot->in_array = reader->in_array;
    TRY(copy_header(&slot->header,
                    file == reader->header_file ? buf_slice(&reader->header) : file->header, err));
    TRY(buf_append(text, reader->rest.data, reader->rest.length, err));
    buf_clear(&reader->rest);

    while (!cut && !reader->stream.ended) {
        if (text->length > LIMIT_VALUE_BYTES + 2)
            return error_line_too_long(err);
        TRY(text_stream_read(&reader->stream, wanted, text, err));
        if (!reader->stream.ended)
            cut = text_file_cut(file, text, &reader->in_array);
        wanted = MIN(2 * wanted, LONGEST_READ);
    }
    slot->bytes_done = reader->bytes_before + byte_stream_position(reader->stream.bytes);
    slot->is_last = reader->stream.ended;
    if (slot->is_last) {
        text_stream_close(&reader->stream);
        reader->bytes_before += file->input.size;
        reader->next_file++;
        return VARVE_OK;
    }
    TRY(buf_append(&reader->rest, text->data + cut, text->length - cut, err));
    text->length = cut;
    return VARVE_OK;
}

/* A failure to read waits in its slot, so that errors come in the order of the input. */
static void fill_slots(struct chunk_reader *reader)
{
    const struct text_set *set = &reader->pass.set;

    while (reader->filled - reader->delivered < reader->slot_count &&
           reader->next_file < set->file_count &&
           reader->bytes_ahead <= reader->slot_count * 2 * CHUNK_BYTES) {
        struct slot *slot = &reader->slots[reader->filled++ % reader->slot_count];

        if (slot->text.capacity > LONGEST_READ) {
            buf_reset(&slot->text);
            vector_reset(&slot->chunk.batch);
            sheets_reset(&slot->chunk.sheets);
        }
        slot->pass = &reader->pass;
        slot->status = read_slot(reader, slot, &slot->error);
        slot->is_read = slot->status == VARVE_OK;
        reader->bytes_ahead += slot->text.length;
        if (slot->status != VARVE_OK) {
            reader->next_file = set->file_count;
            return;
        }
        slot->job = (struct pool_job){.run = run_slot, .context = slot, .group = reader};
        pool_submit(set->runtime->pool, &slot->job);
    }
}

static varve_status report_problems(const struct pass *pass, const struct chunk_of_text *chunk,
                                    varve_error *err)
{
    const struct problem *problems = (const struct problem *)chunk->sheets.problems.data;
    const size_t count = chunk->sheets.problems.length / sizeof *problems;
    const struct text_set *set = &pass->set;
    const char *name = chunk->file->input.name;

    if (count && !set->options->skips_bad_rows) {
        const struct problem *first = problems;

        for (size_t i = 1; i < count; i++) {
            if (problems[i].row.line < first->row.line)
                first = &problems[i];
        }
        return error_set(err, VARVE_INVALID, "%s: line %" PRIu64 ": %s", name,
                         chunk->first_line + first->row.line, first->reason);
    }
    for (size_t i = pass->unparsed_are_known ? chunk->unparsed : 0; i < count && set->reject; i++) {
        const struct sheet_row *row = &problems[i].row;

        TRY(set->reject(set->reject_context, name, chunk->first_line + row->line,
                        problems[i].reason, slice_of(row->data, row->length), err));
    }
    return VARVE_OK;
}

/* Chunks are parsed ahead under the newest header that is known, which is nearly always right. */
static varve_status settle_header(struct chunk_reader *reader, struct slot *slot, varve_error *err)
{
    if (slot->is_read && !slot->is_first &&
        !slice_equal(buf_slice(&slot->header), buf_slice(&reader->header))) {
        TRY(copy_header(&slot->header, buf_slice(&reader->header), err));
        run_slot(slot);
    }
    if (slot->status != VARVE_OK)
        return VARVE_OK;
    reader->header_file = slot->chunk.file;
    return copy_header(&reader->header, slot->chunk.sheets.header, err);
}

varve_status chunks_next(struct chunk_reader *reader, struct chunk_of_text **out, varve_error *err)
{
    const struct pass *pass = &reader->pass;

    *out = NULL;
    fill_slots(reader);
    if (reader->delivered == reader->filled)
        return VARVE_OK;

    struct slot *slot = &reader->slots[reader->delivered++ % reader->slot_count];
    struct chunk_of_text *chunk = &slot->chunk;
    pool_wait(pass->set.runtime->pool, &slot->job);
    reader->bytes_ahead -= slot->text.length;
    TRY(settle_header(reader, slot, err));
    if (slot->is_first)
        reader->line = chunk->file->data_line + 1;
    chunk->first_line = reader->line;
    reader->line += chunk->sheets.line;

    if (slot->status != VARVE_OK) {
        status_ignore(error_copy(err, &slot->error));
        if (slot->status == VARVE_LIMIT ||
            (slot->status == VARVE_INVALID && chunk->file->format == FORMAT_JSON))
            error_prefix(err, "line %" PRIu64, reader->line);
        error_prefix(err, "%s", chunk->file->input.name);
        return slot->status;
    }
    TRY(report_problems(pass, chunk, err));
    TRY(progress_report(pass->set.progress, pass->stage, slot->bytes_done, reader->bytes_total,
                        err));
    *out = chunk;
    return VARVE_OK;
}
