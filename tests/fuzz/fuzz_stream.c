/* What a binding reads from outside: Iggy's replies, stored positions, MQTT addresses, and
 * messages. The first byte chooses which, and zero bytes part the messages. */
#include "fuzz.h"
#include "stream/decoder.h"
#include "stream/iggy/reply.h"
#include "stream/mqtt/settings.h"
#include "stream/position.h"

#define MOST_MESSAGES 16

static void fuzz_replies(struct slice body)
{
    struct sheets sheets = {0};
    struct arena arena = {0};
    struct buf messages = {0};
    struct source_topic topic;
    struct slice token;

    if (iggy_read_login(&sheets, body, &token, NULL) == VARVE_OK)
        FUZZ_CHECK(!memchr(token.data, '\n', token.length));
    if (iggy_read_topic(&sheets, body, &arena, &topic, NULL) == VARVE_OK) {
        for (size_t i = 0; i < topic.partition_count; i++)
            FUZZ_CHECK(topic.partitions[i].low <= topic.partitions[i].high);
    }
    status_ignore(iggy_read_messages(&sheets, body, 0, &arena, &messages, NULL));
    FUZZ_CHECK(iggy_error_code(&sheets, body).length <= body.length);
    buf_reset(&messages);
    arena_reset(&arena);
    sheets_reset(&sheets);
}

static void fuzz_position(struct slice bytes)
{
    char *text = mem_strndup((const char *)bytes.data, bytes.length);
    struct position position = {0};
    char *written = NULL;

    if (text && position_parse(text, &position, NULL) == VARVE_OK &&
        position_format(&position, &written, NULL) == VARVE_OK)
        FUZZ_CHECK(position_parse(written, &position, NULL) == VARVE_OK);
    position_reset(&position);
    mem_free(written);
    mem_free(text);
}

static void fuzz_address(struct slice bytes)
{
    struct arena arena = {0};
    const char *text = arena_copy(&arena, bytes.data, bytes.length);
    struct mqtt_address address;

    if (text && mqtt_address_parse(text, &arena, &address, NULL) == VARVE_OK) {
        FUZZ_CHECK(*address.host && *address.filter && !strpbrk(address.filter, "{}"));
        FUZZ_CHECK(!strchr(address.filter, '#') || !strchr(address.filter, '#')[1]);
    }
    arena_reset(&arena);
}

static void ignore_event(void *context, const char *kind, const char *message)
{
    (void)context, (void)kind, (void)message;
}

static const struct layout *fixed_layout(void)
{
    static const varve_property contract[] = {{"time-column", "ts"}, {"series-key", "k,_tags"}};
    static struct layout layout;
    const varve_create_options options = {
        .struct_size = sizeof options,
        .schema_text = "ts:timestamptz,k:string,_tags:string,n:long,x:double,raw:string,"
                       "s:struct<a:int,l:list<string>>,m:map<string,int>",
        .settings = contract,
        .setting_count = COUNT_OF(contract)};
    static varve_table *table;
    static varve_lake *lake;

    if (layout.contract)
        return &layout;
    unsetenv("VARVE_CATALOG");
    FUZZ_CHECK(varve_lake_open("memory://lake", NULL, &lake, NULL) == VARVE_OK);
    FUZZ_CHECK(varve_table_create(lake, "a.t", &options, &table, NULL) == VARVE_OK);
    FUZZ_CHECK(layout_read(table, &layout, NULL) == VARVE_OK);
    return &layout;
}

static void fuzz_messages(unsigned choice, struct slice bytes)
{
    static const varve_property fields[] = {{"x", "/v/1/0"}, {"raw", ""}, {"s", "/o/s"}};
    static struct topic_column levels[] = {{"k", 1}, {"raw", TOPIC_WHOLE}};
    static const struct layout no_table;
    const struct binding binding = {.table = "a.t",
                                    .is_line_protocol = choice & 1,
                                    .adds_columns = choice & 2,
                                    .is_queue = choice & 16,
                                    .is_bare_value = (choice & 33) == 32,
                                    .topic_columns = {levels, choice & 16 ? COUNT_OF(levels) : 0},
                                    .fields = {fields, (choice & 5) == 4 ? COUNT_OF(fields) : 0},
                                    .text.skips_bad_rows = true};
    const struct events events = {ignore_event};
    const struct source_cursor cursor = {0};
    struct source_message messages[MOST_MESSAGES];
    struct delivery delivery = {{messages}, &cursor, .most_bytes = 1 << 20};
    struct decoder decoder;
    struct batch batch = {0};
    size_t taken;

    for (size_t at = 0; at < bytes.length && delivery.polled.count < MOST_MESSAGES;) {
        const size_t length = strnlen((const char *)bytes.data + at, bytes.length - at);

        messages[delivery.polled.count++] =
            (struct source_message){0, (int64_t)at, 0, slice_of(bytes.data + at, length),
                                    slice_of_text(length % 7 ? "p/a" : "p")};
        at += length + 1;
    }
    FUZZ_CHECK(decoder_init(&decoder, &binding, choice & 8 ? &no_table : fixed_layout(), &events,
                            NULL) == VARVE_OK);

    /* No message may stop a table that exists, and each is a row or a letter. */
    const varve_status rc = decoder_add(&decoder, &delivery, &batch, &taken, NULL);
    FUZZ_CHECK(rc == VARVE_OK || rc == VARVE_NO_MEMORY || choice & 8);
    if (rc == VARVE_OK && !decoder.has_design) {
        size_t read = batch.letters.length;

        for (size_t i = 0; i < batch.chunk_count; i++) {
            const struct vector *chunk = &batch.chunks[i];
            const int64_t *offsets = VECTOR_DATA(
                int64_t, &chunk->children[chunk->child_count - ORIGIN_COUNT + ORIGIN_OFFSET]);

            for (size_t row = 0; row < chunk->length; row++)
                read += !row || offsets[row] != offsets[row - 1];
        }

        /* One with a member that could not be given a column is both. */
        FUZZ_CHECK(read == taken || (binding.adds_columns && read > taken));
    }
    batch_reset(&batch);
    decoder_reset(&decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;

    const struct slice rest = slice_of(data + 1, size - 1);
    if (*data == 'r')
        fuzz_replies(rest);
    else if (*data == 'p')
        fuzz_position(rest);
    else if (*data == 'm')
        fuzz_address(rest);
    else
        fuzz_messages(*data, rest);
    return 0;
}
