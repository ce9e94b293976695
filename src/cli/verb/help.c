#include "cli/terminal.h"
#include "cli/verb/verb.h"

#define LEFT_WIDTH 28

static void print_heading(const char *heading)
{
    printf("\n%s%s%s\n", style(STYLE_BOLD), heading, style(STYLE_PLAIN));
}

/* Ends a line that has `used` columns so far. */
static void print_meaning(int used, const char *meaning)
{
    if (used + 2 > LEFT_WIDTH) {
        putchar('\n');
        used = 0;
    }
    printf("%*s%s\n", LEFT_WIDTH - used, "", meaning);
}

static void print_flags(const struct flag *flag)
{
    for (; flag->name; flag++) {
        int used = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");

        used += printf("--%s", flag->name);
        used += flag->value ? printf(" %s", flag->value) : 0;
        print_meaning(used, flag->help);
    }
}

static void print_overview(void)
{
    puts("Varve keeps time series as Apache Iceberg tables, on a disk or in a bucket.");
    print_heading("Usage");
    puts("  varve [-w WAREHOUSE] [-o NAME=VALUE]... VERB [ARGUMENT]... [FLAG]...");
    print_heading("Verbs");
    for (const struct verb *const *verb = verbs; *verb; verb++)
        print_meaning(printf("  %s %s", (*verb)->name, (*verb)->arguments), (*verb)->summary);
    print_heading("Flags of every verb");
    print_flags(global_flags);
    puts("\nA table is NAMESPACE.NAME. 'varve help VERB' shows a verb's flags and examples.");
}

void help_print(const struct verb *verb)
{
    if (!verb) {
        print_overview();
        return;
    }
    printf("%s.\n", verb->summary);
    print_heading("Usage");
    printf("  varve %s%s%s\n", verb->name, *verb->arguments ? " " : "", verb->arguments);
    if (verb->flags[0])
        print_heading("Flags");
    for (size_t i = 0; i < MAX_FLAG_GROUPS && verb->flags[i]; i++)
        print_flags(verb->flags[i]);
    print_heading("Examples");
    for (const char *line = verb->examples; *line;) {
        const size_t length = strcspn(line, "\n");

        printf("  %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
}

static varve_status run_help(struct call *call, varve_error *err)
{
    const struct verb *verb = NULL;
    size_t used;

    if (call->argument_count > 0)
        TRY(verb_find(call, call->arguments, call->argument_count, &verb, &used, err));
    help_print(verb);
    return VARVE_OK;
}

const struct verb help_verb = {
    .name = "help",
    .arguments = "[VERB]",
    .summary = "Show the verbs, or the flags and examples of one",
    .examples = "varve help import",
    .max_arguments = 2,
    .needs_no_lake = true,
    .run = run_help,
};
