#include "support/unit.h"

#include <errno.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/cache.h"
#include "base/intern.h"
#include "base/pool.h"
#include "base/runtime.h"

static void errors_gain_context_and_stay_valid_utf8(void **state)
{
    varve_error error;
    char filler[VARVE_ERROR_MESSAGE_SIZE - 1] = {0};

    assert_int_equal(error_from_errno(&error, ENOENT, "open %s", "a"), VARVE_NOT_FOUND);
    error_prefix(&error, "table %d", 7);
    assert_string_equal(error.message, "table 7: open a: No such file or directory");

    memset(filler, 'x', sizeof filler - 1);
    error_write(&error, VARVE_IO, "%s\xC3\xA9", filler);
    assert_string_equal(error.message, filler);
}

static void a_borrowed_buffer_is_copied_when_it_grows(void **state)
{
    const char original[] = "abc";
    struct buf buf = buf_borrow(original, 3);

    buf_put_format(&buf, "%0100d", 5);
    assert_ok(buf_check(&buf, &err));
    assert_int_equal(strlen(buf_text(&buf)), 103);
    assert_memory_equal(buf.data, "abc000", 6);
    assert_string_equal(original, "abc");
    assert_fails(buf_reserve(&buf, SIZE_MAX - 8, &err), VARVE_NO_MEMORY, "out of memory");
    buf_reset(&buf);
}

static void arena_memory_stays_in_place(void **state)
{
    struct arena arena = {0};
    const char *first = arena_strdup(&arena, "first");

    for (size_t size = 1; size < 1000000; size *= 3)
        memset(arena_alloc(&arena, size, 1), 0xFF, size);
    assert_string_equal(first, "first");
    assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    arena_reset(&arena);
}

static void interning_numbers_keys_by_arrival(void **state)
{
    struct intern set = {0};
    char text[16];
    uint32_t id;

    for (uint32_t i = 0; i < 3000; i++) {
        snprintf(text, sizeof text, "key %u", i % 1000);
        assert_ok(intern_add(&set, slice_of_text(text), &id, &err));
        assert_int_equal(id, i % 1000);
        assert_true(slice_equal(intern_key(&set, id), slice_of_text(text)));
    }
    assert_false(intern_find(&set, slice_of_text("key"), NULL));
    intern_reset(&set);
}

struct nested_sum {
    struct pool *pool;
    atomic_size_t total;
};

static varve_status add_index(void *context, size_t index, unsigned worker, varve_error *err)
{
    ((struct nested_sum *)context)->total += index;
    return index < 100 ? VARVE_OK : error_set(err, VARVE_INVALID, "item %zu", index);
}

static varve_status add_hundred(void *context, size_t index, unsigned worker, varve_error *err)
{
    return pool_for(((struct nested_sum *)context)->pool, 100, add_index, context, err);
}

static void loops_nest_and_report_their_first_failure(void **state)
{
    struct nested_sum sum = {0};

    assert_ok(pool_new(4, &sum.pool, &err));
    assert_ok(pool_for(sum.pool, 50, add_hundred, &sum, &err));
    assert_int_equal(sum.total, 50 * 4950);
    assert_fails(pool_for(sum.pool, 500, add_index, &sum, &err), VARVE_INVALID, "item 100");
    pool_free(sum.pool);
}

static void free_item(struct cache_item *item)
{
    mem_free(item);
}

static void cache_forgets_every_kind_of_item_of_a_file(void **state)
{
    const struct cache_key keys[] = {cache_key_of("file:///a", 1, CACHE_PARQUET_PAGE),
                                     cache_key_of("file:///b", 1, CACHE_PARQUET_PAGE),
                                     cache_key_of("file:///a", 1, CACHE_PARQUET_FOOTER)};
    struct cache *cache;

    assert_ok(cache_new(1000, &cache, &err));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct cache_item *item = mem_alloc(1, sizeof *item);
        cache_item_init(item, free_item);
        cache_add(cache, &keys[i], item, 1);
        cache_item_release(item);
    }
    cache_forget_files(cache, keys, 1);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct cache_item *found = cache_find(cache, &keys[i]);
        assert_int_equal(found != NULL, i == 1);
        cache_item_release(found);
    }
    cache_free(cache);
}

/* Returns how many of the file's pages were in the cache. */
static size_t scan_pages(struct cache *cache, const char *file, size_t count, size_t bytes)
{
    struct cache_key key = cache_key_of(file, 1, CACHE_PARQUET_PAGE);
    size_t hits = 0;

    for (key.part = 0; key.part < count; key.part++) {
        struct cache_item *item = cache_find(cache, &key);

        hits += item != NULL;
        if (!item) {
            item = mem_alloc(1, sizeof *item);
            cache_item_init(item, free_item);
            cache_add(cache, &key, item, bytes);
        }
        cache_item_release(item);
    }
    return hits;
}

static void full_cache_withstands_long_scans_and_yields_to_repeated_work(void **state)
{
    struct cache *cache;

    assert_ok(cache_new(100, &cache, &err));
    assert_int_equal(scan_pages(cache, "file:///long", 300, 1), 0);
    assert_int_equal(scan_pages(cache, "file:///long", 300, 1), 100);
    assert_int_equal(scan_pages(cache, "file:///long", 300, 1), 100);

    scan_pages(cache, "file:///hot", 50, 1);
    scan_pages(cache, "file:///hot", 50, 1);
    assert_in_range(scan_pages(cache, "file:///hot", 50, 1), 48, 50);
    scan_pages(cache, "file:///once", 1000, 1);
    assert_in_range(scan_pages(cache, "file:///hot", 50, 1), 48, 50);
    cache_free(cache);
}

static void large_cache_fills_only_with_what_is_read_again(void **state)
{
    const size_t page_bytes = (size_t)16 << 20;
    struct cache *cache;

    assert_ok(cache_new(100 * page_bytes, &cache, &err));
    scan_pages(cache, "file:///a", 50, page_bytes);
    assert_int_equal(scan_pages(cache, "file:///a", 50, page_bytes), 16);
    assert_int_equal(scan_pages(cache, "file:///a", 50, page_bytes), 50);
    cache_free(cache);
}

static void eviction_spares_what_a_reader_holds(void **state)
{
    struct cache *cache;
    struct cache_key key = cache_key_of("file:///a", 1, CACHE_MANIFEST);
    struct cache_item *held = NULL;

    assert_ok(cache_new(1000, &cache, &err));
    for (key.part = 0; key.part < 5; key.part++) {
        struct cache_item *item = mem_alloc(1, sizeof *item);
        cache_item_init(item, free_item);
        cache_add(cache, &key, item, 400);
        cache_item_release(item);
        if (!held)
            held = cache_find(cache, &key);
    }
    key.part = 0;
    assert_null(cache_find(cache, &key));
    assert_int_equal(held->references, 1);
    cache_item_release(held);
    cache_free(cache);
}

static void uuids_are_version_seven(void **state)
{
    const struct runtime runtime = runtime_default();
    char first[UUID_TEXT_SIZE];
    char second[UUID_TEXT_SIZE];

    runtime_uuid(&runtime, first);
    runtime_uuid(&runtime, second);
    assert_int_equal(strlen(first), 36);
    assert_int_equal(first[14], '7');
    assert_string_not_equal(first, second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gain_context_and_stay_valid_utf8),
        cmocka_unit_test(a_borrowed_buffer_is_copied_when_it_grows),
        cmocka_unit_test(arena_memory_stays_in_place),
        cmocka_unit_test(interning_numbers_keys_by_arrival),
        cmocka_unit_test(loops_nest_and_report_their_first_failure),
        cmocka_unit_test(full_cache_withstands_long_scans_and_yields_to_repeated_work),
        cmocka_unit_test(large_cache_fills_only_with_what_is_read_again),
        cmocka_unit_test(eviction_spares_what_a_reader_holds),
        cmocka_unit_test(cache_forgets_every_kind_of_item_of_a_file),
        cmocka_unit_test(uuids_are_version_seven),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
