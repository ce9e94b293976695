/* Shell completion. The scripts only pass on the words typed so far, so they never go stale. */
#include <stdlib.h>

#include "cli/verb/verb.h"

static const char bash_script[] =
    "_varve() {\n"
    "    local words\n"
    "    read -ra words <<<\"${COMP_LINE:0:COMP_POINT}\"\n"
    "    [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')\n"
    "    mapfile -t COMPREPLY < <(\"$1\" completion --words -- \"${words[@]:1}\" 2>/dev/null)\n"
    "}\n"
    "complete -o default -F _varve varve\n";

static const char zsh_script[] =
    "#compdef varve\n"
    "_varve() {\n"
    "    local -a found\n"
    "    found=(${(f)\"$(${words[1]} completion --words -- \"${(@)words[2,CURRENT]}\" "
    "2>/dev/null)\"})\n"
    "    if (( $#found )); then compadd -a found; else _files; fi\n"
    "}\n"
    "if [[ $funcstack[1] == _varve ]]; then _varve \"$@\"; else compdef _varve varve; fi\n";

static void offer(const char *typed, const char *word, size_t length)
{
    if (strlen(typed) <= length && strncmp(word, typed, strlen(typed)) == 0)
        printf("%.*s\n", (int)length, word);
}

/* Offers the word of each verb that follows `first`, which may be "". */
static void offer_verbs(const char *typed, const char *first)
{
    const size_t skip = strlen(first);

    for (const struct verb *const *verb = verbs; *verb; verb++) {
        const char *name = (*verb)->name;

        if (skip == 0)
            offer(typed, name, strcspn(name, " "));
        else if (strncmp(name, first, skip) == 0 && name[skip] == ' ')
            offer(typed, name + skip + 1, strlen(name + skip + 1));
    }
}

static void offer_flags(const char *typed, const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        char word[64];

        offer(typed, word, (size_t)snprintf(word, sizeof word, "--%s", flag->name));
    }
}

static void offer_choices(const char *typed, const char *previous, const struct flag *flag)
{
    for (; flag && flag->name; flag++) {
        if (strncmp(previous, "--", 2) != 0 || strcmp(previous + 2, flag->name) != 0 ||
            !flag->value || !strchr(flag->value, '|'))
            continue;
        for (const char *choice = flag->value; *choice; choice += *choice == '|') {
            offer(typed, choice, strcspn(choice, "|"));
            choice += strcspn(choice, "|");
        }
    }
}

static void offer_tables(const char *typed, struct call *line)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    varve_error err;
    char **names;

    if (call_open_lake(line, &err) != VARVE_OK ||
        varve_lake_tables(line->lake, &names, &err) != VARVE_OK)
        return;
    /* Bash puts what is offered on the command line unquoted. */
    for (char **name = names; *name; name++) {
        if ((*name)[strspn(*name, plain)] == '\0')
            offer(typed, *name, strlen(*name));
    }
    varve_free(names);
}

/* The last of `words` is the one being typed. */
static void complete(const char *const *words, size_t count)
{
    const char *typed = words[count - 1];
    const char *previous = count > 1 ? words[count - 2] : "";
    char **argv = allocate(count + 1, sizeof *argv);
    struct call line = {0};
    varve_error err;

    memcpy(argv + 1, words, (count - 1) * sizeof *argv);
    const bool parsed = call_parse(&line, (int)count, argv, &err) == VARVE_OK;
    const struct verb *verb = line.verb;

    if (!parsed) {
        offer_verbs(typed, previous);
        for (size_t i = 0; verb && i < MAX_FLAG_GROUPS; i++)
            offer_choices(typed, previous, verb->flags[i]);
    } else if (typed[0] == '-') {
        for (size_t i = 0; verb && i < MAX_FLAG_GROUPS; i++)
            offer_flags(typed, verb->flags[i]);
        offer_flags(typed, global_flags);
    } else if (!verb || strcmp(verb->name, "help") == 0) {
        offer_verbs(typed, "");
    } else if (strstr(verb->arguments, "TABLE...") ||
               (line.argument_count == 0 && strstr(verb->arguments, "TABLE"))) {
        offer_tables(typed, &line);
    }
    call_reset(&line);
    free(argv);
}

static varve_status run_completion(struct call *call, varve_error *err)
{
    if (call_has(call, "words"))
        complete(call->arguments, call->argument_count);
    else if (strcmp(call->arguments[0], "bash") == 0)
        fputs(bash_script, stdout);
    else if (strcmp(call->arguments[0], "zsh") == 0)
        fputs(zsh_script, stdout);
    else
        return usage_error(call, err, "the shell is bash or zsh, not '%s'", call->arguments[0]);
    return VARVE_OK;
}

static const struct flag completion_flags[] = {
    {"words", NULL, "Complete the last of the arguments; the scripts call this"},
    {0},
};

const struct verb completion_verb = {
    .name = "completion",
    .arguments = "bash|zsh",
    .summary = "Print the script that completes verbs, flags and tables",
    .examples = "source <(varve completion bash)\n"
                "varve completion zsh > ~/.zfunc/_varve",
    .min_arguments = 1,
    .max_arguments = MANY,
    .flags = {completion_flags},
    .needs_no_lake = true,
    .run = run_completion,
};
