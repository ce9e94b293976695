/* OTLP's metrics, as protobuf or, after an opening brace, as JSON. */
#include <jansson.h>

#include "base/limits.h"
#include "fuzz/fuzz.h"
#include "serve/metrics/metrics.h"

/* jansson takes no zero in a key. */
static void check_json(const struct vector *texts)
{
    for (size_t i = 0; i < texts->length; i++) {
        const struct slice text = vector_bytes_at(texts, i);
        json_t *object = json_loadb((const char *)text.data, text.length,
                                    JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

        FUZZ_CHECK(json_is_object(object) || memmem(text.data, text.length, "\\u0000", 6));
        json_decref(object);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct metric_rows rows = {MIB};

    if (otlp_parse(slice_of(data, size), size && data[0] == '{', &rows, NULL) == VARVE_OK) {
        for (size_t i = 0; i < rows.batch.child_count; i++)
            FUZZ_CHECK(rows.batch.children[i].length == rows.batch.length);
        check_json(rows.batch.children[type_find_name(&otlp_table.schema, "attributes")].children);
    }
    vector_reset(&rows.batch);
    return 0;
}
