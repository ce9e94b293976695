/* What a client of PostgreSQL's protocol sends: messages, values and the data of COPY. The first
 * byte chooses which. */
#include "base/mem.h"
#include "base/utf8.h"
#include "fuzz.h"
#include "serve/postgres/copy_format.h"
#include "serve/postgres/message.h"
#include "serve/postgres/types.h"

static void fuzz_messages(struct slice body)
{
    struct parse_message parse;
    struct bind_message bind;
    struct scram_first first;
    struct scram_final final;

    if (message_read_parse(body, &parse, NULL) == VARVE_OK)
        FUZZ_CHECK(utf8_is_valid(slice_of_text(parse.text)) && strlen(parse.name) < body.length);
    if (message_read_bind(body, &bind, NULL) == VARVE_OK) {
        for (size_t i = 0; i < bind.value_count; i++)
            FUZZ_CHECK(reader_value(&bind.values).length +
                           formats_is_binary(bind.value_formats, i) <
                       body.length);
        FUZZ_CHECK(!bind.values.has_failed);
    }
    if (message_read_scram_first(body, &first, NULL) == VARVE_OK)
        FUZZ_CHECK(!memchr(first.nonce.data, ',', first.nonce.length));
    if (message_read_scram_final(body, &final, NULL) == VARVE_OK)
        FUZZ_CHECK(final.without_proof.length < body.length);
}

/* Whatever the value, it must stay inside one pair of quotes. */
static void fuzz_value(struct reader in, bool is_binary)
{
    const uint32_t oid = (uint32_t)reader_unsigned(&in, 2);
    struct buf text = {0};
    struct buf literal = {0};

    if (!is_binary)
        buf_put(&text, in.rest.data, in.rest.length);
    if ((!is_binary || value_put_text(oid, in.rest, &text, NULL) == VARVE_OK) &&
        value_put_literal(oid, slice_of(buf_text(&text), text.length), &literal, NULL) ==
            VARVE_OK) {
        const char *at = buf_text(&literal);
        const bool is_local = oid == OID_TIMESTAMP || oid == OID_DATE || oid == OID_TIME;
        const size_t length =
            is_local ? value_without_offset(buf_slice(&text)).length : text.length;

        FUZZ_CHECK(*at++ == '\'');
        for (size_t i = 0; i < length; i++) {
            FUZZ_CHECK((uint8_t)*at++ == text.data[i]);
            FUZZ_CHECK(text.data[i] != '\'' || *at++ == '\'');
        }
        FUZZ_CHECK(*at++ == '\'' && !strchr(at, '\''));
    }
    buf_reset(&literal);
    buf_reset(&text);
}

/* Writes the rows that it reads, in pieces of that length. False if they are malformed. */
static bool copy_rows(struct copy_format format, struct slice data, size_t piece, struct buf *out)
{
    struct copy_reader reader = {format};
    struct reader in = {data};
    varve_status rc = VARVE_OK;

    for (bool is_last = false, has_row; rc == VARVE_OK && !is_last;) {
        is_last = !in.rest.length;
        rc = copy_reader_add(&reader, reader_take(&in, MIN(piece, in.rest.length)), NULL);
        while (rc == VARVE_OK &&
               (rc = copy_reader_next(&reader, is_last, &has_row, NULL)) == VARVE_OK && has_row) {
            for (size_t i = 0; i < reader.field_count; i++) {
                if (reader.fields[i].data)
                    copy_put_field(&format, reader.fields[i], out);
                else
                    buf_put(out, format.null.data, format.null.length);
                buf_put_byte(out, i + 1 < reader.field_count ? (uint8_t)format.delimiter : '\n');
            }
        }
    }
    copy_reader_reset(&reader);
    return rc == VARVE_OK;
}

static void fuzz_copy(uint8_t choice, struct slice data)
{
    const bool is_csv = choice & 1;
    const struct copy_format format = {.is_binary = choice % 4 == 2,
                                       .is_csv = is_csv,
                                       .delimiter = is_csv ? ',' : '\t',
                                       .quote = '"',
                                       .escape = choice & 2 ? '\\' : '"',
                                       .null = slice_of_text(is_csv ? "" : "\\N")};
    struct buf whole = {0};
    struct buf cut = {0};
    struct buf again = {0};

    const bool is_sound = copy_rows(format, data, SIZE_MAX, &whole);
    FUZZ_CHECK(copy_rows(format, data, 3, &cut) == is_sound);
    FUZZ_CHECK(slice_equal(buf_slice(&whole), buf_slice(&cut)));
    if (is_sound && !format.is_binary) {
        FUZZ_CHECK(copy_rows(format, buf_slice(&whole), SIZE_MAX, &again));
        FUZZ_CHECK(slice_equal(buf_slice(&whole), buf_slice(&again)));
    }
    buf_reset(&again);
    buf_reset(&cut);
    buf_reset(&whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;

    const struct slice rest = slice_of(data + 1, size - 1);
    if (*data == 'm')
        fuzz_messages(rest);
    else if (*data == 'b' || *data == 't')
        fuzz_value((struct reader){rest}, *data == 'b');
    else
        fuzz_copy(*data, rest);
    return 0;
}
