/* An endless standard input, imported piece by piece. The first piece settles the dialect.
 * The rows wait for their commits in the writers of outlets.c. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "import/import.h"

/* Lines are read this many times between commits, and at least each second. Only the first piece
 * takes its full time, since all guesses are made from it. */
#define PIECES_PER_COMMIT 4
#define PIECE_BYTES (32 * MIB)

struct follower {
    struct importer *importer;
    varve_progress progress;
    struct buf pending;
    struct text_file dialect; /* Its format is unknown until the first whole line is in. */
    struct buf head;          /* The lines above the rows. */
    struct buf header;        /* The last further header of CSV. */
    struct outlets *outlets;
    bool has_loaded;
    struct repeats repeats;
    bool ended;
};

static varve_status sniff(struct follower *follower, varve_error *err)
{
    struct buf *pending = &follower->pending;
    struct text_file *dialect = &follower->dialect;
    const struct slice mark = slice_of_text("\xEF\xBB\xBF");

    if (slice_starts_with(buf_slice(pending), mark)) {
        pending->length -= mark.length;
        memmove(pending->data, pending->data + mark.length, pending->length);
    }

    const uint8_t *feed = memrchr(pending->data, '\n', pending->length);
    const size_t whole = feed ? (size_t)(feed + 1 - pending->data) : 0;
    dialect->input = (struct input){.name = STDIN_NAME,
                                    .memory = pending->data,
                                    .size = follower->ended ? pending->length : whole};
    if (pending->length &&
        (pending->data[0] == 0x1F || memchr(pending->data, 0, MIN(pending->length, 16))))
        return error_set(err, VARVE_UNSUPPORTED,
                         "--follow reads only plain text, not UTF-16 or compressed data");
    TRY(text_file_sniff(&follower->importer->arena, dialect, &follower->importer->text, err));
    if (dialect->format == FORMAT_PARQUET)
        return error_set(err, VARVE_UNSUPPORTED, "--follow cannot read Parquet");
    if (!dialect->input.encoding)
        dialect->input.encoding = ENCODING_UTF8;

    /* The lines above the rows are dropped here, where bytes and lines still agree. */
    struct cursor in = cursor_of(buf_slice(pending));
    for (uint64_t line = 0; line < dialect->data_line && !cursor_done(&in);)
        line += *in.at++ == '\n';
    if (in.at > pending->data)
        TRY(buf_append(&follower->head, pending->data, (size_t)(in.at - 1 - pending->data), err));
    pending->length = cursor_rest(&in).length;
    memmove(pending->data, in.at, pending->length);
    dialect->data_offset = 0;
    return VARVE_OK;
}

/* What one piece showed of how dates and numbers are written holds for the rest, in which 01/02 or
 * 1.234 may stand alone. Columns that disagree show nothing. */
static void keep_guesses(const struct import *import, struct text_options *options)
{
    const struct plan *plan = import->load_count == 1 ? &import->loads->plan : NULL;
    bool has_order[ORDER_MONTH_FIRST + 1] = {0};
    bool has_point = false;
    bool has_comma = false;

    for (size_t i = 0; plan && i < plan->row.type.field_count; i++) {
        const struct reading *reading = &plan->reading.children[i];

        has_order[reading->day_order] = true;
        options->has_periods |= reading->is_time_column && reading->has_periods;
        has_point |= reading->decimal_mark == '.';
        has_comma |= reading->decimal_mark == ',';
    }
    if (has_order[ORDER_DAY_FIRST] != has_order[ORDER_MONTH_FIRST])
        options->day_order = has_order[ORDER_DAY_FIRST] ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
    if (has_point != has_comma)
        options->decimal_mark = has_point ? '.' : ',';
}

static varve_status import_piece(struct follower *follower, size_t length, bool is_last,
                                 varve_error *err)
{
    const varve_import_options *options = &follower->importer->options;
    struct import import = import_begin(follower->importer);
    struct notes *notes = outlets_notes(follower->outlets);
    char *report = NULL;
    varve_status rc;

    import.repeats = &follower->repeats;
    import.outlets = follower->has_loaded ? follower->outlets : NULL;
    import.notes = *notes;
    import.notes_told = notes->sentences.count;
    TRY_DONE(MEM_NEW(import.files, 1, err));
    import.file_count = 1;
    import.files[0] = follower->dialect;
    import.files[0].input.memory = follower->pending.data;
    import.files[0].input.size = length;
    import.files[0].is_piece = !is_last;
    import.files[0].header = buf_slice(&follower->header);
    TRY_DONE(import_run(&import, options->dry_run ? &report : NULL, err));
    buf_reset(&follower->header);
    follower->header = import.survey.header;
    import.survey.header = (struct buf){0};
    follower->importer->next_untimed_us = import.text.now_us + import.outcome.untimed_span_us;
    keep_guesses(&import, &follower->importer->text);
    follower->has_loaded |= import.load_count && import.loads->schema && !options->dry_run;
    if (!report)
        rc = outlets_count(follower->outlets, &import, err);
    else if (options->on_commit)
        options->on_commit(options->on_commit_context, report);

done:
    *notes = import.notes;
    import.notes = (struct notes){0};
    mem_free(report);
    import_end(&import);
    return rc;
}

static varve_status load_pending(struct follower *follower, varve_error *err)
{
    struct text_file *dialect = &follower->dialect;
    struct buf *pending = &follower->pending;
    bool in_array = dialect->starts_in_array;
    size_t length = 0;

    if (!dialect->format)
        TRY(sniff(follower, err));
    if (dialect->format)
        length = follower->ended ? pending->length : text_file_cut(dialect, pending, &in_array);
    if (!length && pending->length > LIMIT_VALUE_BYTES)
        return error_line_too_long(err);
    if (!length)
        return VARVE_OK;
    TRY(import_piece(follower, length, follower->ended, err));

    dialect->starts_in_array = in_array;
    for (size_t i = 0; i < length; i++)
        dialect->data_line += pending->data[i] == '\n';
    pending->length -= length;
    memmove(pending->data, pending->data + length, pending->length);
    return VARVE_OK;
}

static varve_status follow(struct follower *follower, int64_t piece_us, varve_error *err)
{
    const int64_t every_us = follower->importer->options.follow_every_us;
    int64_t last_us = monotonic_us();
    size_t carried = 0;
    bool stopped = false;

    while (!follower->ended && !stopped) {
        TRY(outlets_report(follower->outlets, err));
        TRY(import_read_pipe(STDIN_FILENO, STDIN_NAME, &follower->pending, &follower->ended, err));
        stopped = progress_report(&follower->progress, "following", follower->pending.length, 0,
                                  NULL) != VARVE_OK;
        if (!follower->ended && !stopped &&
            monotonic_us() - last_us < (follower->has_loaded ? piece_us : every_us) &&
            follower->pending.length - carried < PIECE_BYTES)
            continue;
        last_us = monotonic_us();
        if (follower->pending.length)
            TRY(load_pending(follower, err));
        carried = follower->pending.length;
    }
    return VARVE_OK;
}

/* What was taken from the pipe is nowhere else, so a failure leaves it in a file. */
static void save_pending(const struct follower *follower, varve_error *err)
{
    const char *folder = getenv("TMPDIR");
    char *path = mem_format("%s/varve-unloaded-XXXXXX", folder && *folder ? folder : "/tmp");
    const int descriptor = path ? mkostemp(path, O_CLOEXEC) : -1;
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    const struct buf *header = follower->header.length ? &follower->header : &follower->head;
    bool saved = file != NULL;

    if (file) {
        if (header->length)
            saved = fwrite(header->data, header->length, 1, file) == 1 && fputc('\n', file) != EOF;
        saved = saved && fwrite(follower->pending.data, follower->pending.length, 1, file) == 1;
        saved = fclose(file) == 0 && saved;
    } else if (descriptor >= 0) {
        close(descriptor);
    }
    if (saved)
        error_prefix(err, "the lines that were not loaded are in %s", path);
    else
        error_prefix(err, "the lines that were not loaded could not be saved");
    mem_free(path);
}

varve_status import_follow(struct importer *importer, char **report, varve_error *err)
{
    struct follower follower = {
        .importer = importer, .progress = importer->options.progress, .repeats.is_live = true};
    struct import nothing = import_begin(importer);

    if (importer->options.batch_id)
        return error_set(err, VARVE_INVALID, "--follow makes many commits, so no --batch-id");

    /* A request to stop must not cancel the commit of what has already been taken from the pipe. */
    importer->options.progress = (varve_progress){0};

    const int64_t every_us = importer->options.follow_every_us;
    const int64_t piece_us = MIN(every_us / PIECES_PER_COMMIT, US_PER_SECOND);
    varve_error failure;

    TRY(outlets_new(importer, every_us - piece_us, &follower.outlets, err));

    varve_status rc = follow(&follower, piece_us, err);
    if (rc != VARVE_OK && follower.pending.length && !importer->options.dry_run)
        save_pending(&follower, err);
    if (rc == VARVE_OK)
        rc = outlets_finish(follower.outlets, err);
    else if (outlets_finish(follower.outlets, &failure) != VARVE_OK)
        error_prefix(err, "%s; also", failure.message);
    if (rc == VARVE_OK)
        rc = import_report(&nothing, report, err);
    import_end(&nothing);
    outlets_free(follower.outlets);
    repeats_reset(&follower.repeats);
    buf_reset(&follower.pending);
    buf_reset(&follower.header);
    buf_reset(&follower.head);
    return rc;
}
