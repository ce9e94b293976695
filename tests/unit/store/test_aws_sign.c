#include "support/unit.h"

#include "store/s3/sign.h"

/* The "list objects" example of Amazon's documentation of Signature Version 4, with its keys. */
static void the_published_example_matches(void **state)
{
    const struct runtime runtime = runtime_default();
    const struct aws_account account = {
        .region = "us-east-1",
        .key = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}};
    const char *signature = "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
    const int64_t may_24_2013 = 1369353600;
    struct http_request request = {.method = "GET"};
    const struct net_libraries *lib;
    char hash[SHA256_TEXT_SIZE];
    struct store *store;

    assert_ok(store_new(&runtime, NULL, 0, &store, &err));
    assert_ok(http_libraries(store_http(store), &lib, &err));
    assert_ok(aws_hash(lib, request.body, hash, &err));
    buf_put_text(&request.url, "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J");
    assert_ok(aws_sign(lib, &account, hash, may_24_2013, &request, &err));
    assert_non_null(
        memmem(request.headers.data, request.headers.length, signature, strlen(signature)));
    http_request_reset(&request);
    store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_published_example_matches)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
