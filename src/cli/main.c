/* The varve command. Results go to standard output and all else to standard error. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/terminal.h"
#include "cli/verb/verb.h"

#define EXIT_USAGE 2

static varve_status run(struct call *call, varve_error *err)
{
    const struct verb *verb = call->verb;

    if (call_has(call, "version")) {
        printf("varve %s\n", varve_version());
        return VARVE_OK;
    }
    if (call_has(call, "help")) {
        help_print(verb);
        return VARVE_OK;
    }
    if (!verb)
        return usage_error(call, err, "name a verb, such as demo, import or sql");
    if (call->argument_count < verb->min_arguments)
        return usage_error(call, err, "%s needs %s", verb->name, verb->arguments);
    if (call->argument_count > verb->max_arguments)
        return usage_error(call, err, "unexpected argument '%s'",
                           call->arguments[verb->max_arguments]);
    if (!verb->needs_no_lake)
        TRY(call_open_lake(call, err));
    return verb->run(call, err);
}

static void finish_maintenance(varve_lake *lake, bool cancel)
{
    varve_error failure;

    if (lake && varve_lake_finish_maintenance(lake, cancel, &failure) != VARVE_OK)
        say("warning: the rows are committed, but maintenance failed: %s", failure.message);
}

int main(int argc, char **argv)
{
    struct call call = {0};
    varve_error err = {0};

    /* A file past the size limit is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);

    varve_status rc = call_parse(&call, argc, argv, &err);
    if (rc == VARVE_OK)
        rc = run(&call, &err);
    progress_end();
    finish_maintenance(call.lake, rc == VARVE_CANCELLED);
    if (rc == VARVE_OK && (fflush(stdout) != 0 || ferror(stdout)))
        rc = fail(&err, VARVE_IO, "write the result: %s", strerror(errno));

    if (rc != VARVE_OK)
        say("varve: %s", err.message);
    if (call.wrong_usage)
        say("See 'varve help%s%s'.", call.verb ? " " : "", call.verb ? call.verb->name : "");
    call_reset(&call);
    return rc == VARVE_OK ? EXIT_SUCCESS : call.wrong_usage ? EXIT_USAGE : EXIT_FAILURE;
}
