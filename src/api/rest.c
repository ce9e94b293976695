#include "rest/rest.h"

#include "api/lake.h"
#include "base/mem.h"

varve_status varve_rest_answer(varve_lake *lake, const varve_rest_request *request, char **reply,
                               varve_error *err)
{
    varve_rest_request own;
    struct buf text = {0};
    char *name;

    *reply = NULL;
    TRY(options_read(request, &own, sizeof own, err));
    TRY(lake_check_name(own.name, err));
    TRY(table_name_resolve(own.name, &name, err));
    own.name = name;

    varve_status rc = rest_answer(&lake->upkeep, &own, &text, err);
    if (rc == VARVE_OK && text.length && buf_take_text(&text, reply, err) != VARVE_OK)
        rc = rest_reply_lost(own.operation, err);
    buf_reset(&text);
    mem_free(name);
    return rc;
}
