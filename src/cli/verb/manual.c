/* The man page, made from the same tables as the help so that the two cannot drift apart. */
#include "cli/verb/verb.h"

static const char introduction[] =
    ".SH NAME\n"
    "varve \\- keep time series as Apache Iceberg tables\n"
    ".SH SYNOPSIS\n"
    ".B varve\n"
    "[\\-w WAREHOUSE] [\\-o NAME=VALUE]... VERB [ARGUMENT]... [FLAG]...\n"
    ".SH DESCRIPTION\n"
    "Varve loads, stores and queries time series on a disk or in a bucket, with no server.\n"
    "A table is named NAMESPACE.NAME.\n"
    "Results go to standard output and all else to standard error.\n";

static const char ending[] = ".SH ENVIRONMENT\n"
                             ".TP\n.B VARVE_WAREHOUSE\nThe warehouse, unless \\-w names one.\n"
                             ".TP\n.B VARVE_HISTORY\nThe history file of the SQL shell.\n"
                             ".TP\n.B NO_COLOR\nTurns colour off.\n"
                             ".SH EXIT STATUS\n"
                             "0 for success, 1 for a failure and 2 for wrong usage.\n";

/* Prints text so that roff takes none of it for a request or a typographic mark. */
static void print_escaped(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else if (*text == '\n')
            fputs("\n\\&", stdout);
        else
            putchar(*text);
    }
}

static void print_flags(const struct flag *flag)
{
    for (; flag->name; flag++) {
        fputs(".TP\n\\fB", stdout);
        if (flag->letter)
            printf("\\-%c, ", flag->letter);
        fputs("\\-\\-", stdout);
        print_escaped(flag->name);
        fputs("\\fR ", stdout);
        print_escaped(flag->value ? flag->value : "");
        putchar('\n');
        print_escaped(flag->help);
        putchar('\n');
    }
}

static void print_verb(const struct verb *verb)
{
    printf(".SS varve %s ", verb->name);
    print_escaped(verb->arguments);
    putchar('\n');
    print_escaped(verb->summary);
    puts(".");
    for (size_t i = 0; i < MAX_FLAG_GROUPS && verb->flags[i]; i++)
        print_flags(verb->flags[i]);
    puts(".PP\n.EX");
    print_escaped(verb->examples);
    puts("\n.EE");
}

static varve_status run_manual(struct call *call, varve_error *err)
{
    (void)call, (void)err;
    printf(".TH VARVE 1 \"\" \"Varve %s\"\n%s.SH OPTIONS\n", varve_version(), introduction);
    print_flags(global_flags);
    puts(".SH VERBS");
    for (const struct verb *const *verb = verbs; *verb; verb++)
        print_verb(*verb);
    fputs(ending, stdout);
    return VARVE_OK;
}

const struct verb manual_verb = {
    .name = "manual",
    .arguments = "",
    .summary = "Print the man page",
    .examples = "varve manual | man -l -",
    .needs_no_lake = true,
    .run = run_manual,
};
