/* What storing the head needs from storing the last values. */
#ifndef MAINTAIN_LAST_VALUES_H
#define MAINTAIN_LAST_VALUES_H

#include "scan/view.h"

/* Sets `out` to the view's last values in their stored form, or empties it if they take more than
 * `room_bytes`. `fitted_before` spares a request to learn their size. */
varve_status last_values_for_head(const struct view *view, size_t room_bytes, bool fitted_before,
                                  struct buf *out, varve_error *err);

#endif
