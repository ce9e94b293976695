/* The local and memory stores keep the same promises. */
#include "support/unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "store/intercept.h"
#include "store/location.h"

struct fixture {
    struct runtime runtime;
    struct store *store;
    struct arena arena;
    char *folder;
    const char *root;
};

static int in_memory(void **state)
{
    struct fixture *f = *state = mem_zalloc(1, sizeof *f);

    f->runtime = runtime_default();
    f->root = "memory://test";
    return store_new(&f->runtime, NULL, 0, &f->store, NULL);
}

static int on_disk(void **state)
{
    const int rc = in_memory(state);
    struct fixture *f = *state;

    f->root = f->folder = unit_make_folder();
    return rc;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    store_free(f->store);
    arena_reset(&f->arena);
    if (f->folder)
        unit_remove_folder(f->folder);
    mem_free(f);
    return 0;
}

static const char *at(struct fixture *f, const char *name)
{
    return arena_format(&f->arena, "%s/%s", f->root, name);
}

static void expect_text(struct fixture *f, const char *name, const char *expected)
{
    struct buf data = {0};

    assert_ok(store_get(f->store, at(f, name), &data, &err));
    assert_string_equal(buf_text(&data), expected);
    buf_reset(&data);
}

static size_t count_listed(struct fixture *f, const char *folder, const char *prefix, bool deep)
{
    struct store_listing listing;

    assert_ok(store_list(f->store, at(f, folder), prefix, deep, &listing, &err));
    const size_t count = listing.count;
    store_listing_reset(&listing);
    return count;
}

static void only_the_first_create_wins(void **state)
{
    struct fixture *f = *state;
    const char *needed = at(f, "t/data/day/f");

    assert_ok(store_put(f->store, needed, slice_of_text("rows"), &err));
    assert_ok(store_create(f->store, at(f, "t/m/v1"), slice_of_text("one"), &needed, 1, &err));
    assert_fails(store_create(f->store, at(f, "t/m/v1"), slice_of_text("two"), NULL, 0, &err),
                 VARVE_EXISTS, "t/m/v1");
    expect_text(f, "t/m/v1", "one");
    assert_ok(store_replace(f->store, at(f, "t/m/v1"), slice_of_text(""), &err));
    expect_text(f, "t/m/v1", "");
    assert_int_equal(count_listed(f, "t/m", "", false), 1);
    assert_int_equal(count_listed(f, "t", "", false), 2);
    assert_int_equal(count_listed(f, "t", "da", true), 1);
    assert_int_equal(count_listed(f, "none", "", true), 0);
    assert_ok(store_delete(f->store, needed, &err));
    assert_ok(store_delete(f->store, needed, &err));
    assert_int_equal(count_listed(f, "t", "", true), 1);
}

static void ranges_are_exact_with_any_number_of_open_files(void **state)
{
    struct fixture *f = *state;
    struct store_file *files[300];
    char text[4] = "";

    assert_ok(store_put(f->store, at(f, "f"), slice_of_text("0123456789"), &err));
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_ok(store_file_open(f->store, at(f, "f"), 12, &files[i], &err));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(store_file_read(files[i], 7, 3, text, &err));
        assert_string_equal(text, "789");
        assert_fails(store_file_read(files[i], 8, 3, text, &err), VARVE_CORRUPT, "truncated");
        store_file_close(files[i]);
    }
}

static void an_unfinished_writer_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    struct store_writer *writer;
    struct store_object object;

    assert_ok(store_writer_open(f->store, at(f, "a/f"), &writer, &err));
    assert_ok(store_writer_write(writer, slice_of_text("half"), &err));
    store_writer_free(writer);
    assert_fails(store_stat(f->store, at(f, "a/f"), &object, &err), VARVE_NOT_FOUND, "a/f");
}

static void a_full_disk_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    const struct slice data = slice_of_text("more than four bytes");
    struct rlimit usual;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    const varve_status put = store_put(f->store, at(f, "a"), data, NULL);
    const varve_status replace = store_replace(f->store, at(f, "b"), data, NULL);
    const varve_status create = store_create(f->store, at(f, "c"), data, NULL, 0, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_true(put == VARVE_IO && replace == VARVE_IO && create == VARVE_IO);
    assert_int_equal(count_listed(f, "", "", true), 0);
}

static void a_commit_needs_its_files(void **state)
{
    struct fixture *f = *state;
    const char *needed = at(f, "gone");

    assert_fails(store_create(f->store, at(f, "v1"), slice_of_text("x"), &needed, 1, &err),
                 VARVE_NOT_FOUND, "gone");
    assert_int_equal(count_listed(f, "", "", true), 0);
}

static varve_status fail_call(void *context, enum store_call call, const char *location,
                              varve_error *err)
{
    return error_set(err, VARVE_IO, "injected");
}

static void a_lost_reply_is_seen_by_a_sharing_store(void **state)
{
    struct fixture *f = *state;
    const struct slice data = slice_of_text("x");
    struct store *other;

    assert_ok(store_new(&f->runtime, NULL, 0, &other, &err));
    store_share_memory(other, f->store);
    store_intercept(other, (struct store_interceptor){.before = fail_call});
    assert_fails(store_create(other, at(f, "v1"), data, NULL, 0, &err), VARVE_IO, "injected");
    store_intercept(other, (struct store_interceptor){.after = fail_call});
    assert_fails(store_create(other, at(f, "v1"), data, NULL, 0, &err), VARVE_COMMIT_UNKNOWN, "v1");
    store_free(other);
    expect_text(f, "v1", "x");
}

static void many_objects_come_and_go_together(void **state)
{
    struct fixture *f = *state;
    struct slice contents[70];
    const char *locations[COUNT_OF(contents)];

    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        locations[i] = at(f, arena_format(&f->arena, "d/%zu", i));
        contents[i] = slice_of_text(location_name(locations[i]));
    }
    assert_ok(store_put_many(f->store, locations, contents, COUNT_OF(contents), &err));
    expect_text(f, "d/41", "41");
    assert_ok(store_delete(f->store, locations[5], &err));
    assert_ok(store_delete_many(f->store, locations, 69, DELETE_IN_ANY_ORDER, &err));
    assert_int_equal(count_listed(f, "d", "", false), 1);
    expect_text(f, "d/69", "69");
}

static void a_deletion_in_order_stops_at_a_failure(void **state)
{
    struct fixture *f = *state;
    const char *locations[] = {at(f, "a"), at(f, "folder"), at(f, "c")};

    assert_ok(store_put(f->store, locations[0], slice_of_text("a"), &err));
    assert_ok(store_put(f->store, at(f, "folder/b"), slice_of_text("b"), &err));
    assert_ok(store_put(f->store, locations[2], slice_of_text("c"), &err));
    assert_int_not_equal(store_delete_many(f->store, locations, 3, DELETE_IN_ORDER, NULL),
                         VARVE_OK);
    assert_int_equal(count_listed(f, "", "a", false), 0);
    expect_text(f, "c", "c");
}

static void replacing_a_counter_leaves_its_backup_alone(void **state)
{
    static const char *const counts[] = {"8", "9", "10", "11", "1", "19", "20", "21"};
    struct fixture *f = *state;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_ok(store_replace(f->store, at(f, "hint"), slice_of_text(counts[i]), &err));
        expect_text(f, "hint", counts[i]);
    }
    assert_int_equal(link(at(f, "hint"), at(f, "backup")), 0);
    assert_ok(store_replace(f->store, at(f, "hint"), slice_of_text("22"), &err));
    expect_text(f, "hint", "22");
    expect_text(f, "backup", "21");
}

#define ON_DISK(test) cmocka_unit_test_setup_teardown(test, on_disk, tear_down)
#define IN_MEMORY(test) cmocka_unit_test_setup_teardown(test, in_memory, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DISK(only_the_first_create_wins),
        IN_MEMORY(only_the_first_create_wins),
        ON_DISK(ranges_are_exact_with_any_number_of_open_files),
        IN_MEMORY(ranges_are_exact_with_any_number_of_open_files),
        ON_DISK(an_unfinished_writer_leaves_nothing),
        IN_MEMORY(an_unfinished_writer_leaves_nothing),
        ON_DISK(a_full_disk_leaves_nothing),
        ON_DISK(a_commit_needs_its_files),
        ON_DISK(many_objects_come_and_go_together),
        IN_MEMORY(many_objects_come_and_go_together),
        ON_DISK(a_deletion_in_order_stops_at_a_failure),
        ON_DISK(replacing_a_counter_leaves_its_backup_alone),
        IN_MEMORY(a_lost_reply_is_seen_by_a_sharing_store),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
