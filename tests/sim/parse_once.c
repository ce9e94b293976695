/* Every process parses the same metadata and Avro schemas, which would take most of a seed's time.
 * The results depend only on the text and are not changed afterwards, so the linker sends the
 * library's calls here, and each text of a seed is parsed once. */
#include <jansson.h>
#include <stdlib.h>

#include "avro/schema.h"
#include "base/mem.h"
#include "sim/sim.h"
#include "support/unit.h"

varve_status __real_metadata_parse(struct slice bytes, const char *file, struct metadata **out,
                                   varve_error *err);
varve_status __wrap_metadata_parse(struct slice bytes, const char *file, struct metadata **out,
                                   varve_error *err);
varve_status __real_avro_schema_parse(struct arena *arena, struct slice json,
                                      const struct avro_type **out, varve_error *err);
varve_status __wrap_avro_schema_parse(struct arena *arena, struct slice json,
                                      const struct avro_type **out, varve_error *err);

struct memory {
    struct intern texts;
    const void **results; /* NULL where parsing failed. */
    size_t capacity;
};

static struct memory metadatas;
static struct memory schemas;
static struct arena schema_arena;
static struct arena document_arena;

static const void **result_of(struct memory *memory, struct slice text)
{
    uint32_t id;

    assert_ok(intern_add(&memory->texts, text, &id, &err));
    assert_ok(MEM_GROW(memory->results, memory->capacity, memory->texts.count, &err));
    return &memory->results[id];
}

static void *allocate_in_document(size_t bytes)
{
    return arena_alloc(&document_arena, bytes, 1);
}

static void leave_in_document(void *memory)
{
}

/* A JSON document is thousands of small blocks that end with the call. Sanitizers must see each. */
static varve_status parse_metadata(struct slice bytes, const char *file, struct metadata **out,
                                   varve_error *err)
{
    if (!UNIT_IS_SANITIZED)
        json_set_alloc_funcs(allocate_in_document, leave_in_document);

    const varve_status rc = __real_metadata_parse(bytes, file, out, err);

    json_set_alloc_funcs(malloc, free);
    arena_reset(&document_arena);
    return rc;
}

varve_status __wrap_metadata_parse(struct slice bytes, const char *file, struct metadata **out,
                                   varve_error *err)
{
    const void **known = result_of(&metadatas, bytes);

    if (!*known) {
        TRY(parse_metadata(bytes, file, out, err));
        *known = *out;
    }
    if (strcmp(((const struct metadata *)*known)->file, file) != 0)
        return parse_metadata(bytes, file, out, err);
    *out = metadata_retain(*known);
    return VARVE_OK;
}

varve_status __wrap_avro_schema_parse(struct arena *arena, struct slice json,
                                      const struct avro_type **out, varve_error *err)
{
    const void **known = result_of(&schemas, json);

    *out = *known;
    if (!*out)
        TRY(__real_avro_schema_parse(&schema_arena, json, out, err));
    *known = *out;
    return VARVE_OK;
}

static void forget(struct memory *memory)
{
    intern_reset(&memory->texts);
    mem_free(memory->results);
    *memory = (struct memory){0};
}

void parse_once_forget(void)
{
    for (uint32_t i = 0; i < metadatas.texts.count; i++)
        metadata_release(metadatas.results[i]);
    forget(&metadatas);
    forget(&schemas);
    arena_reset(&schema_arena);
}
