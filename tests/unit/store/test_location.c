#include "support/unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "store/location.h"

static void expect_canonical(const char *given, const char *expected)
{
    char *actual;

    assert_ok(location_canonical(given, &actual, &err));
    assert_string_equal(actual, expected);
    mem_free(actual);
}

static void every_spelling_has_one_canonical_form(void **state)
{
    char *out;

    expect_canonical("/d/t", "file:///d/t");
    expect_canonical("file:/d//t/", "file:///d/t");
    expect_canonical("file://localhost/d/./x/../t", "file:///d/t");
    expect_canonical("file:///d/%41 b", "file:///d/%41 b");
    expect_canonical("/..", "file:///");
    expect_canonical("s3a://bucket/a//b/", "s3://bucket/a//b");
    assert_int_equal(chdir("/"), 0);
    expect_canonical("./d/t", "file:///d/t");
    assert_fails(location_canonical("gs://b/k", &out, &err), VARVE_UNSUPPORTED, "gs://b/k");
    assert_fails(location_canonical("file://host/k", &out, &err), VARVE_UNSUPPORTED, "host");
    assert_fails(location_canonical("ftp://me:hunter@h/k", &out, &err), VARVE_INVALID, "password");
    assert_fails(location_canonical("s3://", &out, &err), VARVE_INVALID, "no place");
}

static void comparisons_see_through_spelling(void **state)
{
    assert_true(location_same("/d/t", "file:/d//t/"));
    assert_true(location_same("s3a://b/k", "s3://b/k"));
    assert_false(location_same("/d/t2", "/d/t"));
    assert_false(location_same("s3://b//k", "s3://b/k"));
    assert_false(location_same("http://b/k", "s3://b/k"));
    assert_string_equal(location_below("file:///d/t/data/..f", "/d/t/"), "data/..f");
    assert_false(location_is_under("/d/t", "/d/t"));
    assert_false(location_is_under("/d/t2/f", "/d/t"));
    assert_false(location_is_under("/d/t/../u/f", "/d/t"));
}

static void links_resolve_as_far_as_the_path_exists(void **state)
{
    char *folder = unit_make_folder();
    char *through_link;
    char *direct;

    assert_int_equal(chdir(folder), 0);
    assert_int_equal(mkdir("real", 0777), 0);
    assert_int_equal(symlink("real", "alias"), 0);
    assert_ok(location_resolve("alias/missing/f", &through_link, &err));
    assert_ok(location_resolve("real", &direct, &err));
    assert_string_equal(location_below(through_link, direct), "missing/f");
    mem_free(through_link);
    mem_free(direct);
    unit_remove_folder(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_has_one_canonical_form),
        cmocka_unit_test(comparisons_see_through_spelling),
        cmocka_unit_test(links_resolve_as_far_as_the_path_exists),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
