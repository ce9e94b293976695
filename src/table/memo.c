#include "table/memo.h"

#include "base/mem.h"

static void destroy_memo(struct cache_item *item)
{
    struct memo *memo = (struct memo *)item;

    for (size_t i = 0; i < MEMO_SLOTS; i++)
        cache_item_release(memo->slots[i]);
    pthread_mutex_destroy(&memo->lock);
    mem_free(memo);
}

varve_status memo_new(struct memo **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    cache_item_init(&(*out)->item, destroy_memo);
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

void memo_release(struct memo *memo)
{
    cache_item_release((struct cache_item *)memo);
}

void *memo_get(struct memo *memo, enum memo_slot slot)
{
    pthread_mutex_lock(&memo->lock);
    struct cache_item *item = memo->slots[slot];
    if (item)
        cache_item_retain(item);
    pthread_mutex_unlock(&memo->lock);
    return item;
}

void memo_put(struct memo *memo, enum memo_slot slot, struct cache_item *item)
{
    if (item)
        cache_item_retain(item);
    pthread_mutex_lock(&memo->lock);
    struct cache_item *replaced = memo->slots[slot];
    memo->slots[slot] = item;
    pthread_mutex_unlock(&memo->lock);
    cache_item_release(replaced);
}
