/* Fails each allocation of a session with a REST catalog in turn. The server is a child process on
 * loopback that gives fixed replies. A failure must be reported as what it is, and leak nothing. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/unit.h"

#include "base/error.h"
#include "varve.h"

#define TABLES "/v1/lake/namespaces/plant/tables"

static const char TABLE[] =
    "{\"metadata-location\":\"memory://lake/t/metadata/00000-a.metadata.json\",\"metadata\":{"
    "\"format-version\":2,\"table-uuid\":\"fb072c92-a02b-11e9-ae9c-1bb7bc9eca94\","
    "\"location\":\"memory://lake/t\",\"last-sequence-number\":0,\"last-updated-ms\":1,"
    "\"last-column-id\":1,\"current-schema-id\":0,\"default-spec-id\":0,"
    "\"partition-specs\":[{\"spec-id\":0,\"fields\":[]}],\"schemas\":[{\"type\":\"struct\","
    "\"fields\":[{\"id\":1,\"name\":\"v\",\"required\":false,\"type\":\"int\"}]}]}}";

/* By the start of the request. Any other gets 404. */
static const char *const REPLIES[][2] = {
    {"POST /v1/oauth/tokens ", "{\"access_token\":\"token\"}"},
    {"GET /v1/config", "{\"overrides\":{\"prefix\":\"lake\"}}"},
    {"GET /v1/lake/namespaces ", "{\"namespaces\":[],\"next-page-token\":\"2\"}"},
    {"GET /v1/lake/namespaces?pageToken=2 ", "{\"namespaces\":[[\"plant\"]]}"},
    {"POST /v1/lake/namespaces ", "{}"},
    {"GET " TABLES " ", "{\"identifiers\":[{\"name\":\"t\"}]}"},
    {"GET " TABLES "/t ", TABLE},
    {"POST " TABLES, TABLE},
    {"DELETE " TABLES "/t?", "{}"},
};

static bool answer(FILE *in, int socket)
{
    char request[1024];
    char line[1024];
    const char *body = NULL;
    long length = 0;

    if (!fgets(request, sizeof request, in))
        return false;
    while (fgets(line, sizeof line, in) && strcmp(line, "\r\n") != 0) {
        if (strncmp(line, "Content-Length:", strlen("Content-Length:")) == 0)
            length = strtol(line + strlen("Content-Length:"), NULL, 10);
    }
    while (length > 0 && fgetc(in) != EOF)
        length--;
    for (size_t i = 0; i < sizeof REPLIES / sizeof *REPLIES; i++) {
        if (strncmp(request, REPLIES[i][0], strlen(REPLIES[i][0])) == 0)
            body = REPLIES[i][1];
    }
    return dprintf(socket, "HTTP/1.1 %d -\r\nContent-Length: %zu\r\n\r\n%s", body ? 200 : 404,
                   body ? strlen(body) : 0, body ? body : "") > 0;
}

static void serve(int listener)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_IGN);
    for (int socket; (socket = accept(listener, NULL, NULL)) >= 0;) {
        FILE *in = fdopen(socket, "r");

        while (answer(in, socket))
            continue;
        (void)fclose(in);
    }
    _exit(1);
}

static pid_t start_server(char *url, size_t size)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);

    assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
    assert_int_equal(listen(listener, 8), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
    (void)snprintf(url, size, "http://127.0.0.1:%d", ntohs(address.sin_port));

    const pid_t child = fork();
    if (child == 0)
        serve(listener);
    close(listener);
    assert_true(child > 0);
    return child;
}

static varve_status use_catalog(const char *url, varve_error *err)
{
    const varve_lake_options options = {
        sizeof options,
        PROPERTIES({"threads", "1"}, {"catalog", url}, {"catalog_credential", "id:secret"})};
    const varve_create_options create = {sizeof create, .schema_text = "v:int",
                                         .settings = PROPERTIES({"time-column", "none"})};
    varve_table *created = NULL;
    varve_table *table = NULL;
    varve_lake *lake = NULL;
    char **names = NULL;
    varve_status rc;

    TRY_DONE(varve_lake_open("memory://lake", &options, &lake, err));
    TRY_DONE(varve_lake_tables(lake, &names, err));
    assert_string_equal(names[0], "plant.t");
    TRY_DONE(varve_table_create(lake, "plant.new", &create, &created, err));
    TRY_DONE(varve_table_open(lake, "plant.t", &table, err));
    TRY_DONE(varve_table_alter(table, PROPERTIES({"our.owner", "pumps"}), err));
    TRY_DONE(varve_table_drop(lake, "plant.t", err));
done:
    varve_free(names);
    varve_table_close(table);
    varve_table_close(created);
    varve_lake_close(lake);
    return rc;
}

static void every_failure_is_reported_and_nothing_leaks(void **state)
{
    char url[64];
    const pid_t server = start_server(url, sizeof url);
    const long live_blocks = failing_alloc_live_blocks();
    long successes = 0;

    for (bool failed = true; failed; successes++) {
        varve_error why;

        failing_alloc_arm(successes);
        const varve_status rc = use_catalog(url, &why);
        failed = failing_alloc_disarm();
        if (rc != VARVE_OK && (!failed || (rc != VARVE_NO_MEMORY && rc != VARVE_COMMIT_UNKNOWN)))
            fail_msg("allocation %ld: %s", successes, why.message);
        assert_int_equal(failing_alloc_live_blocks(), live_blocks);
    }
    assert_true(successes > 50);
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failure_is_reported_and_nothing_leaks),
    };

    setenv("no_proxy", "127.0.0.1", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
