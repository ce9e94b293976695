/* The body of the text targets: where the input is cut into chunks must change nothing. */
#ifndef FUZZ_TEXT_FUZZ_H
#define FUZZ_TEXT_FUZZ_H

#include "base/utf8.h"
#include "fuzz.h"
#include "support/text_reading.h"

/* Below the size at which the survey starts to take short cuts within a chunk. */
#define TEXT_FUZZ_COMPARED_LINES 128

static inline int text_fuzz(enum text_format format, const uint8_t *data, size_t size)
{
    if (!size)
        return 0;

    /* The last byte chooses the options. */
    const uint8_t choice = data[size - 1];
    const struct slice text = slice_of(data, size - 1);
    const struct text_options options = {
        .format = choice & 1 ? FORMAT_UNKNOWN : format,
        .skips_bad_rows = !(choice & 16),
        .truncate_times = choice & 4,
        .time_pattern = choice & 128 ? "%a %d %b %y %j %I:%M:%S.%f %p%z" : NULL,
    };
    struct text_reading whole = {.options = options};
    struct text_reading pieces = {.options = options, .chunk_bytes = 4 + (size_t)(choice >> 5)};
    const varve_status whole_status = text_reading_run(&whole, text, NULL);
    const varve_status pieces_status = text_reading_run(&pieces, text, NULL);
    size_t lines = 0;

    for (size_t i = 0; i < text.length; i++)
        lines += data[i] == '\n' || data[i] == '\r';
    if (whole_status == VARVE_OK)
        FUZZ_CHECK(utf8_is_valid(buf_slice(&whole.rows)));
    if (whole_status == VARVE_OK && pieces_status != VARVE_NO_MEMORY &&
        lines < TEXT_FUZZ_COMPARED_LINES) {
        FUZZ_CHECK(pieces_status == VARVE_OK);
        FUZZ_CHECK(whole.rejected_lines == pieces.rejected_lines);

        /* A rejected row can change the order in which columns are first met. */
        FUZZ_CHECK(whole.rejected || slice_equal(buf_slice(&whole.rows), buf_slice(&pieces.rows)));
    }
    buf_reset(&whole.rows);
    buf_reset(&pieces.rows);
    return 0;
}

#endif
