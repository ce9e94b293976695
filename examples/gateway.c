/* A sensor gateway, which stores each line of "DEVICE SECONDS VALUE" that it reads. A reading is on
 * the disk within a second, and in the table within a minute, or once the warehouse is back.
 *
 *     cc gateway.c $(pkg-config --cflags --libs varve) -o gateway
 *     read-sensors | ./gateway s3://plant/lake /var/lib/gateway
 */
#include <stdio.h>
#include <varve.h>

int main(int argc, char **argv)
{
    const varve_property contract[] = {{"time-column", "ts"}, {"series-key", "device"}};
    const varve_create_options table = {sizeof table, .settings = contract, .setting_count = 2,
                                        .schema_text = "device:string,ts:timestamptz,value:double"};
    const varve_writer_options options = {sizeof options, &table,
                                          .journal = argc == 3 ? argv[2] : NULL};
    varve_error err = {.message = "usage: gateway WAREHOUSE JOURNAL"};
    char line[200], device[64];
    long long seconds;
    double value;
    varve_writer *writer;
    varve_lake *lake;

    if (argc != 3 || varve_lake_open(argv[1], NULL, &lake, &err) ||
        varve_writer_open(lake, "plant.gateway", &options, &writer, &err))
        return fprintf(stderr, "%s\n", err.message), 1;
    varve_lake_close(lake); /* The writer keeps what it needs. */
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "%63s %12lld %lf", device, &seconds, &value) != 3) {
            fprintf(stderr, "not a reading: %s", line);
            continue;
        }
        varve_writer_set_text(writer, "device", device);
        varve_writer_set_time(writer, "ts", seconds * 1000000);
        varve_writer_set_double(writer, "value", value);
        if (varve_writer_end_row(writer, &err))
            fprintf(stderr, "%s\n", err.message);
    }
    return varve_writer_close(writer, &err) ? fprintf(stderr, "%s\n", err.message), 1 : 0;
}
