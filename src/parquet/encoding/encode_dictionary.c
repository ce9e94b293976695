#include "parquet/encoding/encode_dictionary.h"

#include "base/bits.h"
#include "base/mem.h"
#include "base/radix.h"
#include "parquet/encoding/encode_grid.h"

enum {
    FIRST_SLOT_BITS = 10,
    SLOTS_PER_ENTRY = 4, /* Sparse, because a second probe is a mispredicted branch. */
};

void encoded_dictionary_reset(struct encoded_dictionary *dictionary)
{
    buf_reset(&dictionary->page);
    buf_reset(&dictionary->indexes);
    dictionary->entries = 0;
}

void dictionary_encoder_reset(struct dictionary_encoder *encoder)
{
    buf_reset(&encoder->words);
    buf_reset(&encoder->slots);
    intern_reset(&encoder->strings);
}

/* The slot that holds `word`, or the empty one where it belongs. A slot is an index plus one. */
static inline uint32_t *find_slot(uint32_t *slots, unsigned bits, const uint64_t *words,
                                  uint64_t word)
{
    size_t at = ((word ^ word >> 32) * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - bits);

    while (slots[at] && words[slots[at] - 1] != word)
        at = (at + 1) & (((size_t)1 << bits) - 1);
    return &slots[at];
}

static varve_status resize_slots(struct dictionary_encoder *encoder,
                                 struct encoded_dictionary *dictionary, unsigned bits,
                                 varve_error *err)
{
    const size_t count = (size_t)1 << bits;

    TRY(buf_resize(&encoder->words, count / SLOTS_PER_ENTRY * sizeof(uint64_t), err));
    TRY(buf_resize(&encoder->slots, count * sizeof(uint32_t), err));

    const uint64_t *words = (const uint64_t *)encoder->words.data;
    uint32_t *slots = (uint32_t *)encoder->slots.data;
    memset(slots, 0, encoder->slots.length);
    for (uint32_t i = 0; i < dictionary->entries; i++)
        *find_slot(slots, bits, words, words[i]) = i + 1;
    return VARVE_OK;
}

/* Indexes values from `at` on until one would be entry number `room`, and returns where it is. */
static size_t index_words(struct dictionary_encoder *encoder, struct encoded_dictionary *dictionary,
                          const struct physical_values *values, size_t at, unsigned bits,
                          size_t room)
{
    const uint8_t *data = values->data;
    const size_t count = values->count;
    const bool wide = values->width == sizeof(uint64_t);
    uint64_t *words = (uint64_t *)encoder->words.data;
    uint32_t *slots = (uint32_t *)encoder->slots.data;
    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;
    size_t entries = dictionary->entries;

    for (; at < count; at++) {
        const uint64_t word = wide ? load_u64(data + 8 * at) : load_u32(data + 4 * at);
        uint32_t *slot = find_slot(slots, bits, words, word);
        if (!*slot) {
            if (entries == room)
                break;
            words[entries++] = word;
            *slot = (uint32_t)entries;
        }
        indexes[at] = *slot - 1;
    }
    dictionary->entries = entries;
    return at;
}

static void put_words(struct dictionary_encoder *encoder, struct encoded_dictionary *dictionary,
                      size_t width)
{
    const uint64_t *words = (const uint64_t *)encoder->words.data;

    for (size_t i = 0; i < dictionary->entries; i++)
        store_u64(dictionary->page.data + i * width, words[i]);
}

static varve_status build_from_words(struct dictionary_encoder *encoder,
                                     struct encoded_dictionary *dictionary,
                                     const struct physical_values *values, size_t max_entries,
                                     varve_error *err)
{
    size_t done = 0;

    TRY(grid_dictionary_build(values, max_entries, &encoder->slots, dictionary,
                              &dictionary->is_sorted, err));
    if (dictionary->is_sorted)
        return VARVE_OK;
    for (unsigned bits = FIRST_SLOT_BITS; done < values->count; bits += 2) {
        if (dictionary->entries == max_entries) {
            dictionary->entries = 0;
            return VARVE_OK;
        }
        TRY(resize_slots(encoder, dictionary, bits, err));
        done = index_words(encoder, dictionary, values, done, bits,
                           MIN(max_entries, ((size_t)1 << bits) / SLOTS_PER_ENTRY));
    }

    TRY(buf_resize(&dictionary->page, dictionary->entries * values->width, err));
    put_words(encoder, dictionary, values->width);
    return VARVE_OK;
}

/* As the first key of a sorted file does. Such values are their own dictionary. */
static bool strictly_rise(const struct physical_values *values)
{
    for (size_t i = 1; i < values->count; i++) {
        if (slice_compare(physical_value(values, i - 1), physical_value(values, i)) >= 0)
            return false;
    }
    return true;
}

static varve_status build_from_bytes(struct dictionary_encoder *encoder,
                                     struct encoded_dictionary *dictionary,
                                     const struct physical_values *values, size_t max_entries,
                                     size_t max_bytes, varve_error *err)
{
    struct intern *strings = &encoder->strings;
    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;

    if (strictly_rise(values)) {
        if (values->count > max_entries)
            return VARVE_OK;
        for (uint32_t i = 0; i < values->count; i++)
            indexes[i] = i;
        encode_plain(values, &dictionary->page);
        dictionary->entries = dictionary->page.length <= max_bytes ? values->count : 0;
        return buf_check(&dictionary->page, err);
    }

    intern_clear(strings);
    for (size_t i = 0; i < values->count; i++) {
        const struct slice value = physical_value(values, i);
        const uint32_t known = strings->count;
        if (i && slice_equal(value, physical_value(values, i - 1))) {
            indexes[i] = indexes[i - 1];
            continue;
        }
        TRY(intern_add(strings, value, &indexes[i], err));
        if (indexes[i] < known)
            continue;

        const struct physical_values entry = physical_range(*values, i, 1);
        encode_plain(&entry, &dictionary->page);
        if (strings->count > max_entries || dictionary->page.length > max_bytes)
            return VARVE_OK;
    }
    dictionary->entries = strings->count;
    return buf_check(&dictionary->page, err);
}

static bool are_words(const struct physical_values *values)
{
    return !values->offsets && (values->width == 4 || values->width == 8);
}

varve_status dictionary_encoder_build(struct dictionary_encoder *encoder,
                                      const struct physical_values *values, size_t max_entries,
                                      size_t max_bytes, struct encoded_dictionary *dictionary,
                                      varve_error *err)
{
    dictionary->entries = 0;
    dictionary->is_sorted = false;
    buf_clear(&dictionary->page);
    buf_clear(&dictionary->indexes);
    TRY(buf_resize(&dictionary->indexes, values->count * sizeof(uint32_t), err));

    if (are_words(values))
        return build_from_words(encoder, dictionary, values,
                                MIN(max_entries, max_bytes / values->width), err);
    return build_from_bytes(encoder, dictionary, values, max_entries, max_bytes, err);
}

varve_status dictionary_encoder_sort(struct dictionary_encoder *encoder,
                                     const struct physical_values *values,
                                     struct encoded_dictionary *dictionary, varve_error *err)
{
    const size_t entries = dictionary->entries;

    if (dictionary->is_sorted || !are_words(values))
        return VARVE_OK;

    /* The hash table has done its work, so its memory serves for the sort. */
    TRY(buf_resize(&encoder->slots, 2 * entries * sizeof(struct radix_item), err));
    struct radix_item *items = (struct radix_item *)encoder->slots.data;
    uint64_t *words = (uint64_t *)encoder->words.data;
    for (uint32_t i = 0; i < entries; i++)
        items[i] = (struct radix_item){words[i], i};
    radix_sort(items, items + entries, entries);

    uint32_t *moved_to = (uint32_t *)(items + entries);
    for (uint32_t i = 0; i < entries; i++) {
        words[i] = items[i].key;
        moved_to[items[i].row] = i;
    }
    put_words(encoder, dictionary, values->width);

    uint32_t *indexes = (uint32_t *)dictionary->indexes.data;
    for (size_t i = 0, count = values->count; i < count; i++)
        indexes[i] = moved_to[indexes[i]];
    return VARVE_OK;
}
