/* The Kafka source on librdkafka's mock cluster, which has several brokers and can be told to lie.
 * tests/stream has the tests on a real broker. */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/runtime.h"
#include "stream/kafka/client.h"
#include "support/unit.h"

#define PARTITIONS 3
#define SECOND_US INT64_C(1000000)
#define FETCH_REQUEST 1

struct cluster {
    rd_kafka_t *producer;
    rd_kafka_mock_cluster_t *mock;
    char address[256];
    struct source *source;
    struct arena arena;
    struct source_topic topic;
    struct source_cursor cursors[PARTITIONS];
};

static int start_cluster(void **state)
{
    struct cluster *cluster = mem_zalloc(1, sizeof *cluster);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();

    rd_kafka_conf_set_log_cb(conf, NULL);
    assert_int_equal(rd_kafka_conf_set(conf, "test.mock.num.brokers", "3", NULL, 0), 0);
    cluster->producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
    cluster->mock = rd_kafka_handle_mock_cluster(cluster->producer);
    rd_kafka_mock_topic_create(cluster->mock, "readings", PARTITIONS, 1);
    for (int32_t i = 0; i < PARTITIONS; i++) {
        rd_kafka_mock_partition_set_leader(cluster->mock, "readings", i, i + 1);
        cluster->cursors[i].partition = i;
    }
    *state = cluster;
    return 0;
}

static int stop_cluster(void **state)
{
    struct cluster *cluster = *state;

    kafka_source.close(cluster->source);
    rd_kafka_destroy(cluster->producer);
    arena_reset(&cluster->arena);
    mem_free(cluster);
    return 0;
}

static void open_source(struct cluster *cluster, int64_t timeout_us)
{
    /* A queue so short that it fills. */
    static const varve_property settings[] = {{"queued.min.messages", "500"}};
    const struct source_config config = {cluster->address, settings, 1, timeout_us};

    snprintf(cluster->address, sizeof cluster->address, "%s/readings",
             rd_kafka_mock_cluster_bootstraps(cluster->mock));
    assert_ok(kafka_source.open(&config, &cluster->source, &err));
}

static varve_status describe(struct cluster *cluster, varve_error *err)
{
    return kafka_source.describe(cluster->source, &cluster->arena, &cluster->topic, err);
}

/* Each message begins with its offset, and is stamped one millisecond after that. */
static void produce(struct cluster *cluster, int32_t partition, int64_t count, size_t size)
{
    char *payload = mem_zalloc(size, 1);

    for (int64_t offset = 0; offset < count; offset++) {
        memcpy(payload, &offset, sizeof offset);
        assert_int_equal(rd_kafka_producev(cluster->producer, RD_KAFKA_V_TOPIC("readings"),
                                           RD_KAFKA_V_PARTITION(partition),
                                           RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                                           RD_KAFKA_V_VALUE(payload, size),
                                           RD_KAFKA_V_TIMESTAMP(offset + 1), RD_KAFKA_V_END),
                         0);
    }
    assert_int_equal(rd_kafka_flush(cluster->producer, 60000), 0);
    mem_free(payload);
}

static void check_message(const struct source_message *message, int64_t offset)
{
    assert_int_equal(message->offset, offset);
    assert_int_equal(message->time_us, (offset + 1) * 1000);
    assert_memory_equal(message->payload.data, &offset, sizeof offset);
}

/* Polls until every cursor is at its end or out of range, and counts the messages. */
static varve_status read_all(struct cluster *cluster, size_t *count, varve_error *err)
{
    const int64_t deadline_us = monotonic_us() + 60 * SECOND_US;
    int64_t expected[PARTITIONS];

    *count = 0;
    for (size_t i = 0; i < PARTITIONS; i++)
        expected[i] = cluster->cursors[i].next;
    for (bool is_done = false; !is_done;) {
        struct source_batch batch;

        assert_true(monotonic_us() < deadline_us);
        TRY(kafka_source.poll(cluster->source, cluster->cursors, PARTITIONS, 10000, &batch, err));
        for (size_t i = 0; i < batch.count; i++)
            check_message(&batch.messages[i], expected[batch.messages[i].cursor]++);
        *count += batch.count;
        is_done = true;
        for (size_t i = 0; i < PARTITIONS; i++) {
            assert_int_equal(cluster->cursors[i].next, expected[i]);
            is_done &= cluster->cursors[i].is_out_of_range ||
                       expected[i] == cluster->topic.partitions[i].high;
        }
    }
    return VARVE_OK;
}

static void reads_every_partition_and_again_from_anywhere(void **state)
{
    struct cluster *cluster = *state;
    struct source_batch batch;
    size_t count = 0;

    produce(cluster, 0, 30000, 8);
    produce(cluster, 2, 10, 8);
    open_source(cluster, 30 * SECOND_US);
    assert_ok(describe(cluster, &err));
    assert_int_equal(cluster->topic.partition_count, PARTITIONS);
    assert_true(cluster->topic.cluster[0]);
    assert_ok(read_all(cluster, &count, &err));
    assert_int_equal(count, 30010);

    cluster->cursors[0].next = 29993;
    assert_ok(read_all(cluster, &count, &err));
    assert_int_equal(count, 7);

    for (int64_t offset = 8; offset < 12; offset++) {
        assert_ok(kafka_source.fetch(cluster->source, 2, offset, &batch, &err));
        assert_int_equal(batch.count, offset < 10);
        if (batch.count)
            check_message(batch.messages, offset);
    }
}

static void skips_nothing_that_has_expired(void **state)
{
    struct cluster *cluster = *state;
    size_t count = 0;

    /* The mock keeps 5 MiB of a partition. */
    produce(cluster, 0, 12, 900000);
    produce(cluster, 1, 5, 8);
    open_source(cluster, 30 * SECOND_US);
    assert_ok(describe(cluster, &err));
    assert_in_range(cluster->topic.partitions[0].low, 1, 11);

    cluster->cursors[2].next = 4;
    assert_ok(read_all(cluster, &count, &err));
    assert_int_equal(count, 5);
    assert_true(cluster->cursors[0].is_out_of_range && cluster->cursors[2].is_out_of_range);

    cluster->cursors[0] = (struct source_cursor){.next = cluster->topic.partitions[0].low};
    assert_ok(read_all(cluster, &count, &err));
    assert_int_equal(count, 12 - cluster->topic.partitions[0].low);
}

static void a_failed_fetch_loses_nothing(void **state)
{
    struct cluster *cluster = *state;
    size_t count = 0;

    for (int32_t i = 0; i < PARTITIONS; i++)
        produce(cluster, i, 100, 8);
    open_source(cluster, 30 * SECOND_US);
    assert_ok(describe(cluster, &err));
    rd_kafka_mock_push_request_errors(cluster->mock, FETCH_REQUEST, 1,
                                      RD_KAFKA_RESP_ERR_INVALID_MSG);
    assert_fails(read_all(cluster, &count, &err), VARVE_IO, "Invalid message");
    assert_ok(read_all(cluster, &count, &err));
    assert_in_range(count, 100, 300);
}

static void absence_needs_every_broker(void **state)
{
    struct cluster *cluster = *state;

    rd_kafka_mock_topic_set_error(cluster->mock, "readings",
                                  RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    open_source(cluster, 3 * SECOND_US);
    assert_ok(describe(cluster, &err));
    assert_true(cluster->topic.is_absent && cluster->topic.cluster[0]);

    rd_kafka_mock_broker_set_down(cluster->mock, 3);
    assert_fails(describe(cluster, &err), VARVE_IO, "Kafka topic readings");
    assert_false(cluster->topic.is_absent);
}

static void *learn_of_topic(void *mock)
{
    usleep(300000);
    rd_kafka_mock_topic_set_error(mock, "readings", RD_KAFKA_RESP_ERR_NO_ERROR);
    return NULL;
}

static void a_topic_that_is_unknown_for_a_while_is_not_absent(void **state)
{
    struct cluster *cluster = *state;
    pthread_t thread;

    rd_kafka_mock_topic_set_error(cluster->mock, "readings",
                                  RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    open_source(cluster, 30 * SECOND_US);
    assert_int_equal(pthread_create(&thread, NULL, learn_of_topic, cluster->mock), 0);
    assert_ok(describe(cluster, &err));
    pthread_join(thread, NULL);
    assert_false(cluster->topic.is_absent);
    assert_int_equal(cluster->topic.partition_count, PARTITIONS);
}

static void no_other_error_is_absence(void **state)
{
    static const rd_kafka_resp_err_t codes[] = {
        RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
        RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE,
        RD_KAFKA_RESP_ERR_UNKNOWN,
    };
    struct cluster *cluster = *state;

    open_source(cluster, 30 * SECOND_US);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        rd_kafka_mock_topic_set_error(cluster->mock, "readings", codes[i]);
        assert_fails(describe(cluster, &err), VARVE_IO, rd_kafka_err2str(codes[i]));
    }
}

static varve_status check(const char *address, const char *name, const char *value,
                          varve_error *err)
{
    const varve_property setting = {name, value};
    const struct source_config config = {address, &setting, name ? 1 : 0, SECOND_US};

    return kafka_source.check(&config, err);
}

static void only_harmless_settings_are_stored(void **state)
{
    static const char *const addresses[] = {"", "a:1", "/t", ",/t", "a:1/", "a/t/u", "a/t?x=1"};
    static const char *const unsafe[] = {
        "sasl.password",        "sasl.username",           "ssl.key.pem",       "ssl.key.password",
        "plugin.library.paths", "sasl.kerberos.kinit.cmd", "some.later.secret",
    };

    assert_ok(check("a:1,[::1]:2,b/t.u_v-w", "security.protocol", "sasl_ssl", &err));
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        assert_fails(check(addresses[i], NULL, NULL, &err), VARVE_INVALID, "Kafka");
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        assert_fails(check("a/t", unsafe[i], "x", &err), VARVE_INVALID, "never stored");
    assert_fails(check("a/t", "fetch.min.bytes", "some", &err), VARVE_INVALID, "fetch.min.bytes");
    assert_fails(check("a/t", "group.id", "g", &err), VARVE_INVALID, "joins no group");
    assert_fails(check("a/t", "auto.offset.reset", "latest", &err), VARVE_INVALID, "to be error");
}

static void messages_hide_secrets(void **state)
{
    const varve_property settings[] = {{"sasl.password", "hunter2"}, {"client.id", "gateway"}};
    const struct source_config config = {"a/t", settings, COUNT_OF(settings), SECOND_US};
    char password[] = "gateway sent hunter2, and hunter2 again";
    char token[] = "Unrecognized sasl.oauthbearer.config beginning at: token=abc";

    kafka_settings_hide_secrets(&config, password);
    assert_string_equal(password, "gateway sent *******, and ******* again");
    kafka_settings_hide_secrets(&config, token);
    assert_string_equal(token, "Unrecognized sasl.oauthbearer.config");
}

static sem_t may_destroy;
static sem_t was_destroyed;

static void destroy_when_allowed(rd_kafka_t *handle)
{
    sem_wait(&may_destroy);
    rd_kafka_destroy(handle);
    sem_post(&was_destroyed);
}

static void a_handle_that_will_not_end_is_left_behind(void **state)
{
    struct cluster *cluster = *state;
    struct kafka_target target = {0};
    struct kafka_client client;

    sem_init(&may_destroy, 0, 0);
    sem_init(&was_destroyed, 0, 0);
    snprintf(cluster->address, sizeof cluster->address, "%s/readings",
             rd_kafka_mock_cluster_bootstraps(cluster->mock));
    assert_ok(kafka_address_parse(cluster->address, &target.address, &err));
    assert_ok(kafka_library_load(&target.rd, &err));
    target.rd.destroy = destroy_when_allowed;
    assert_ok(kafka_client_open(&client, &target, NULL, 0, &err));

    kafka_client_close(&client);
    assert_null(client.handle);
    assert_int_not_equal(sem_trywait(&was_destroyed), 0);
    sem_post(&may_destroy);
    sem_wait(&was_destroyed);
}

#define CLUSTER_TEST(test) cmocka_unit_test_setup_teardown(test, start_cluster, stop_cluster)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(reads_every_partition_and_again_from_anywhere),
        CLUSTER_TEST(skips_nothing_that_has_expired),
        CLUSTER_TEST(a_failed_fetch_loses_nothing),
        CLUSTER_TEST(absence_needs_every_broker),
        CLUSTER_TEST(a_topic_that_is_unknown_for_a_while_is_not_absent),
        CLUSTER_TEST(no_other_error_is_absence),
        CLUSTER_TEST(a_handle_that_will_not_end_is_left_behind),
        cmocka_unit_test(only_harmless_settings_are_stored),
        cmocka_unit_test(messages_hide_secrets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
