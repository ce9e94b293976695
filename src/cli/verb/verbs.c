/* Every verb, in the order of the help. */
#include "cli/verb/verb.h"

extern const struct verb demo_verb;
extern const struct verb create_verb;
extern const struct verb import_verb;
extern const struct verb append_verb;
extern const struct verb adopt_verb;
extern const struct verb copy_verb;
extern const struct verb backup_verb;
extern const struct verb sql_verb;
extern const struct verb latest_verb;
extern const struct verb changes_verb;
extern const struct verb ls_verb;
extern const struct verb info_verb;
extern const struct verb view_verb;
extern const struct verb settings_verb;
extern const struct verb alter_verb;
extern const struct verb maintain_verb;
extern const struct verb check_verb;
extern const struct verb erase_verb;
extern const struct verb history_verb;
extern const struct verb tag_verb;
extern const struct verb rollback_verb;
extern const struct verb upgrade_verb;
extern const struct verb rename_verb;
extern const struct verb drop_verb;
extern const struct verb delta_publish_verb;
extern const struct verb bind_add_verb;
extern const struct verb bind_set_verb;
extern const struct verb bind_ls_verb;
extern const struct verb bind_run_verb;
extern const struct verb bind_drop_verb;
extern const struct verb serve_verb;
extern const struct verb token_add_verb;
extern const struct verb token_ls_verb;
extern const struct verb token_drop_verb;
extern const struct verb completion_verb;
extern const struct verb manual_verb;
extern const struct verb help_verb;

/* clang-format off */
const struct verb *const verbs[] = {
    &demo_verb,
    &create_verb,
    &import_verb,
    &append_verb,
    &adopt_verb,
    &copy_verb,
    &backup_verb,
    &sql_verb,
    &latest_verb,
    &changes_verb,
    &ls_verb,
    &info_verb,
    &view_verb,
    &settings_verb,
    &alter_verb,
    &maintain_verb,
    &check_verb,
    &erase_verb,
    &history_verb,
    &tag_verb,
    &rollback_verb,
    &upgrade_verb,
    &rename_verb,
    &drop_verb,
    &delta_publish_verb,
    &bind_add_verb,
    &bind_set_verb,
    &bind_ls_verb,
    &bind_run_verb,
    &bind_drop_verb,
    &serve_verb,
    &token_add_verb,
    &token_ls_verb,
    &token_drop_verb,
    &completion_verb,
    &manual_verb,
    &help_verb,
    NULL,
};
/* clang-format on */
