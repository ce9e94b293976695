#include "delta/text.h"

#include "base/percent.h"
#include "store/location.h"

static const char z85_digits[] =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

static bool is_absolute(const char *path)
{
    const size_t scheme = strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");

    return path[0] == '/' || (scheme && path[scheme] == ':' && path[scheme + 1] == '/');
}

varve_status delta_path_resolve(const char *folder, const char *path, char **out, varve_error *err)
{
    struct buf plain = {0};
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (!*path || !percent_decode(path, &plain))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "the path \"%s\" is not a URI", path));
    TRY_DONE(buf_check(&plain, err));
    if (is_absolute(path))
        TRY_DONE(location_canonical(buf_text(&plain), out, err));
    else
        TRY_DONE(location_join(folder, buf_text(&plain), out, err));
done:
    buf_reset(&plain);
    return rc;
}

void z85_encode(struct slice bytes, struct buf *out)
{
    for (size_t at = 0; at < bytes.length; at += 4) {
        uint32_t word = 0;
        char digits[5];

        for (size_t i = at; i < at + 4; i++)
            word = word << 8 | (i < bytes.length ? bytes.data[i] : 0U);
        for (size_t i = sizeof digits; i-- > 0; word /= 85)
            digits[i] = z85_digits[word % 85];
        buf_put(out, digits, sizeof digits);
    }
}

bool z85_decode(struct slice text, struct buf *out)
{
    if (text.length % 5)
        return false;
    for (size_t at = 0; at < text.length; at += 5) {
        uint64_t word = 0;

        for (size_t i = at; i < at + 5; i++) {
            const char *digit = text.data[i] ? strchr(z85_digits, text.data[i]) : NULL;

            if (!digit)
                return false;
            word = word * 85 + (uint64_t)(digit - z85_digits);
        }
        if (word > UINT32_MAX)
            return false;
        for (int shift = 24; shift >= 0; shift -= 8)
            buf_put_byte(out, (uint8_t)(word >> shift));
    }
    return true;
}
