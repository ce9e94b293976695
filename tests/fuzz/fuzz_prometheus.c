/* Remote write, the request of a remote read, and regular expressions, as the first byte says. */
#include <jansson.h>

#include "base/limits.h"
#include "fuzz/fuzz.h"
#include "serve/metrics/matcher.h"
#include "serve/metrics/metrics.h"

static void try_write(struct slice body)
{
    struct metric_rows rows = {MIB};

    if (remote_write_parse(body, &rows, NULL) == VARVE_OK) {
        const struct vector *labels = rows.batch.children[SAMPLE_LABELS].children;

        for (size_t i = 0; i < SAMPLE_COLUMNS; i++)
            FUZZ_CHECK(rows.batch.children[i].length == rows.batch.length);
        for (size_t i = 0; i < labels->length; i++) {
            const struct slice text = vector_bytes_at(labels, i);
            json_t *object = json_loadb((const char *)text.data, text.length,
                                        JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

            FUZZ_CHECK(json_is_object(object));
            json_decref(object);
        }
    }
    vector_reset(&rows.batch);
}

static void try_pattern(struct slice text)
{
    struct matcher matcher;
    bool matches;

    if (matcher_init(&matcher, MATCH_PATTERN, slice_of_text("a"), text, true, NULL) == VARVE_OK)
        status_ignore(matcher_test(&matcher, slice_of_text("aab.\n"), &matches, NULL));
    matcher_reset(&matcher);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct remote_read_options options = {MIB, INT32_MAX};
    struct buf buffer = {0};

    if (!size)
        return 0;

    const struct slice body = slice_of(data + 1, size - 1);
    if (data[0] % 3 == 1)
        status_ignore(remote_read_answer(NULL, body, &options, &buffer, NULL));
    else if (data[0] % 3 == 2)
        try_pattern(body);
    else if (buf_append(&buffer, body.data, body.length, NULL) == VARVE_OK)
        try_write(buf_slice(&buffer));
    buf_reset(&buffer);
    return 0;
}
