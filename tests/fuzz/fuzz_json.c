/* JSON, from detection to typed batches. */
#include "text_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return text_fuzz(FORMAT_JSON, data, size);
}
