/* A tour: a small plant whose gateway sends some readings late and some twice. */
#include <errno.h>

#include "cli/session.h"
#include "cli/terminal.h"

#define TABLE "demo.plant"

/* Three days of readings, one every ten seconds. Pump 3 overheats on the last afternoon. */
#define READINGS                                                                           \
    "INSERT INTO " TABLE " (device_id, metric, ts, value) "                                \
    "SELECT 'pump-' || pump, metric, to_timestamp(1717200000 + tick * 10), "               \
    "round((base + pump * swing / 3 + swing * sin(tick * pi() / 4320 + pump / 3) "         \
    "+ swing * (hash(tick, pump) % 100) / 500 "                                            \
    "+ CASE WHEN pump = 3 THEN 6 * swing * exp(-pow((tick - 22500) / 300, 2)) ELSE 0 END)" \
    "::DOUBLE, 2) FROM range(25920) ticks(tick), range(1, 9) pumps(pump), "                \
    "(VALUES ('temperature', 60, 5.0), ('pressure', 4, 0.3)) metrics(metric, base, swing) "

#define OUTAGE "(pump = 5 AND tick BETWEEN 9000 AND 9719)"

struct step {
    const char *story;
    const char *sql;
    enum output_format format;
};

static const struct step loading[] = {
    {"Creating " TABLE ", with one series for each device and metric",
     "CREATE TABLE " TABLE " (device_id STRING, metric STRING, ts TIMESTAMPTZ, value DOUBLE) "
     "WITH (time_column = 'ts', series_key = ('device_id', 'metric'), chunk_interval = '1 day')"},
    {"Loading three days from 8 pumps; pump-5 is offline for two hours",
     READINGS "WHERE NOT " OUTAGE},
    {"Loading the 1,440 readings of those two hours, late", READINGS "WHERE " OUTAGE},
    {"Loading the last hour again, as a gateway does after a lost reply",
     READINGS "WHERE tick >= 25560"},
};

static const struct step questions[] = {
    {"Is every reading there, and only once? 16 series of 25,920 make 414,720.",
     "SELECT count(*) AS readings, min(ts) AS first, max(ts) AS last FROM " TABLE},
    {"How warm is each pump now?", "SELECT device_id, ts, value FROM latest('" TABLE "')\n"
                                   "WHERE metric = 'temperature' ORDER BY device_id"},
    {"Which hours were the hottest?",
     "SELECT time_bucket(INTERVAL '1 hour', ts) AS hour, device_id, max(value) AS peak\n"
     "FROM " TABLE " WHERE metric = 'temperature' GROUP BY ALL ORDER BY peak DESC LIMIT 3"},
    {"What happened to pump-3?",
     "SELECT ts, value FROM " TABLE " WHERE device_id = 'pump-3' AND metric = 'temperature'",
     FORMAT_CHART},
};

static varve_status load(struct session *session, varve_error *err)
{
    varve_table *table;
    const varve_status rc = varve_table_open(session->lake, TABLE, &table, err);

    if (rc == VARVE_OK) {
        varve_table_close(table);
        say("Using the " TABLE " that is there; 'varve drop " TABLE "' removes it.");
    }
    if (rc != VARVE_NOT_FOUND)
        return rc;
    for (size_t i = 0; i < COUNT_OF(loading); i++) {
        say("%s", loading[i].story);
        TRY(session_run(session, loading[i].sql, err));
    }
    return VARVE_OK;
}

static varve_status tour(struct call *call, struct session *session, varve_error *err)
{
    const char *warehouse = call_value(call, "warehouse");

    TRY(session_open(session, call, err));
    TRY(load(session, err));
    for (size_t i = 0; i < COUNT_OF(questions); i++) {
        const double start_s = seconds_now();

        printf("\n%s%s%s\n%s%s%s\n\n", style(STYLE_BOLD), questions[i].story, style(STYLE_PLAIN),
               style(STYLE_DIM), questions[i].sql, style(STYLE_PLAIN));
        session->output.format = questions[i].format;
        TRY(session_run(session, questions[i].sql, err));
        say("(%.0f ms)", (seconds_now() - start_s) * 1000);
    }
    say("\nThe table is in %s. To see it in the explorer, run\n\n  %s%s%s%s serve\n\n"
        "and open http://127.0.0.1:8181 with the token that it prints. 'varve sql' is a shell.",
        varve_lake_location(call->lake), program_invocation_name, warehouse ? " -w '" : "",
        warehouse ? warehouse : "", warehouse ? "'" : "");
    return VARVE_OK;
}

static varve_status run_demo(struct call *call, varve_error *err)
{
    struct session session = {0};
    const varve_status rc = tour(call, &session, err);

    session_close(&session);
    return rc;
}

const struct verb demo_verb = {
    .name = "demo",
    .arguments = "",
    .summary = "Load a small made-up plant as " TABLE " and query it",
    .examples = "varve demo\n"
                "varve -w /tmp/try demo",
    .run = run_demo,
};
