#include "support/unit.h"

#include <stdlib.h>

#include "store/options.h"

static varve_status check(const char *allow_http, const char *address, varve_error *error)
{
    const varve_property given = {"aws_allow_http", allow_http};
    struct store_options options = {0};

    assert_ok(store_options_read(&given, 1, &options, &err));

    const varve_status rc = store_options_check_address(&options, "catalog", address, error);
    arena_reset(&options.arena);
    return rc;
}

/* Only text is judged here; nothing is sent. */
static void plain_http_stays_on_this_machine_unless_allowed(void **state)
{
    static const char *const here[] = {"http://127.0.0.1:8333", "http://127.9.9.9/v",
                                       "http://LOCALHOST", "http://[::1]:80/"};
    static const char *const elsewhere[] = {"http://store.invalid", "http://127.0.0.1.invalid",
                                            "http://localhost.invalid:80", "http://[::1",
                                            "http://"};

    unsetenv("AWS_ALLOW_HTTP");
    for (size_t i = 0; i < COUNT_OF(here); i++) {
        assert_ok(check(NULL, here[i], &err));
        assert_fails(check("false", here[i], &err), VARVE_INVALID, "allow_http is false");
    }
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
        assert_fails(check(NULL, elsewhere[i], &err), VARVE_INVALID, "allow_http=true");
        assert_ok(check("true", elsewhere[i], &err));
    }
    assert_ok(check("false", "https://store.invalid", &err));
    assert_fails(check("true", "https://me:pw@store.invalid", &err), VARVE_INVALID, "a user");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_http_stays_on_this_machine_unless_allowed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
