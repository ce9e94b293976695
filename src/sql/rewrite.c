#include "sql/rewrite.h"

varve_status rewrite_select(varve_sql *sql, const struct tokens *select, struct buf *out,
                            varve_error *err)
{
    (void)sql, (void)select, (void)out, (void)err;
    return VARVE_OK;
}
