#include "base/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/mem.h"

enum {
    MAX_THREADS = 128
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t job_queued;
    pthread_cond_t job_finished;
    struct pool_job *queue;
    bool stopping;
    unsigned threads;
    unsigned idle;
    unsigned queued;
    unsigned started;
    pthread_t workers[MAX_THREADS];
};

varve_status pool_new(unsigned threads, struct pool **out, varve_error *err)
{
    struct pool *pool;

    *out = NULL;
    TRY(MEM_NEW(pool, 1, err));
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->job_queued, NULL);
    pthread_cond_init(&pool->job_finished, NULL);
    pool->threads = MIN(MAX(threads, 1), MAX_THREADS);
    *out = pool;
    return VARVE_OK;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;

    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->job_queued);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++)
        pthread_join(pool->workers[i], NULL);

    pthread_cond_destroy(&pool->job_finished);
    pthread_cond_destroy(&pool->job_queued);
    pthread_mutex_destroy(&pool->lock);
    mem_free(pool);
}

unsigned pool_threads(const struct pool *pool)
{
    return pool ? pool->threads : 1;
}

/* The lock is held on entry and on return of the next three functions. */
static void dequeue(struct pool *pool, struct pool_job *job)
{
    struct pool_job **link = &pool->queue;

    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pool->queued--;
    job->state = JOB_IDLE;
}

static void run_queued(struct pool *pool, struct pool_job *job)
{
    dequeue(pool, job);
    job->state = JOB_RUNNING;
    pthread_mutex_unlock(&pool->lock);
    job->run(job->context);
    pthread_mutex_lock(&pool->lock);
    job->state = JOB_IDLE;
    pthread_cond_broadcast(&pool->job_finished);
}

static struct pool_job *find_sibling(const struct pool *pool, const struct pool_job *job)
{
    struct pool_job *other = job->group ? pool->queue : NULL;

    while (other && other->group != job->group)
        other = other->next;
    return other;
}

static void *worker_main(void *argument)
{
    struct pool *pool = argument;

    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->queue) {
            run_queued(pool, pool->queue);
        } else {
            pool->idle++;
            pthread_cond_wait(&pool->job_queued, &pool->lock);
            pool->idle--;
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* A thread that cannot start is no error: waiters run their own jobs. */
static void start_worker(struct pool *pool)
{
    sigset_t all;
    sigset_t previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&pool->workers[pool->started], NULL, worker_main, pool) == 0)
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void pool_submit(struct pool *pool, struct pool_job *job)
{
    job->next = NULL;
    job->state = JOB_QUEUED;
    if (!pool)
        return;

    pthread_mutex_lock(&pool->lock);
    struct pool_job **link = &pool->queue;
    while (*link)
        link = &(*link)->next;
    *link = job;
    pool->queued++;
    if (pool->queued > pool->idle && pool->started + 1 < pool->threads)
        start_worker(pool);
    pthread_cond_signal(&pool->job_queued);
    pthread_mutex_unlock(&pool->lock);
}

void pool_wait(struct pool *pool, struct pool_job *job)
{
    if (!pool) {
        if (job->state == JOB_QUEUED)
            job->run(job->context);
        job->state = JOB_IDLE;
        return;
    }

    pthread_mutex_lock(&pool->lock);
    while (job->state != JOB_IDLE) {
        struct pool_job *runnable = job->state == JOB_QUEUED ? job : find_sibling(pool, job);
        if (runnable)
            run_queued(pool, runnable);
        else
            pthread_cond_wait(&pool->job_finished, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_cancel(struct pool *pool, struct pool_job *job)
{
    if (!pool) {
        job->state = JOB_IDLE;
        return;
    }

    pthread_mutex_lock(&pool->lock);
    if (job->state == JOB_QUEUED)
        dequeue(pool, job);
    while (job->state != JOB_IDLE)
        pthread_cond_wait(&pool->job_finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

struct loop {
    pool_item_fn fn;
    void *context;
    size_t count;
    atomic_size_t next_index;
    atomic_uint next_worker;
    pthread_mutex_t failure_lock;
    size_t failed_index;
    varve_error failure;
};

static void run_items(struct loop *loop, unsigned worker)
{
    varve_error err;

    err.message[0] = '\0';
    for (;;) {
        const size_t index = atomic_fetch_add(&loop->next_index, 1);
        if (index >= loop->count)
            return;
        err.code = loop->fn(loop->context, index, worker, &err);
        if (err.code == VARVE_OK)
            continue;

        atomic_store(&loop->next_index, loop->count);
        pthread_mutex_lock(&loop->failure_lock);
        if (index < loop->failed_index) {
            loop->failed_index = index;
            loop->failure = err;
        }
        pthread_mutex_unlock(&loop->failure_lock);
    }
}

static void help_loop(void *context)
{
    struct loop *loop = context;

    run_items(loop, atomic_fetch_add(&loop->next_worker, 1));
}

varve_status pool_for(struct pool *pool, size_t count, pool_item_fn fn, void *context,
                      varve_error *err)
{
    struct loop loop = {
        .fn = fn,
        .context = context,
        .count = count,
        .next_worker = 1,
        .failure_lock = PTHREAD_MUTEX_INITIALIZER,
        .failed_index = SIZE_MAX,
    };
    struct pool_job helpers[MAX_THREADS];
    const size_t threads = MIN(pool_threads(pool), count);

    for (size_t i = 1; i < threads; i++) {
        helpers[i] = (struct pool_job){.run = help_loop, .context = &loop};
        pool_submit(pool, &helpers[i]);
    }
    run_items(&loop, 0);
    for (size_t i = 1; i < threads; i++)
        pool_cancel(pool, &helpers[i]);

    pthread_mutex_destroy(&loop.failure_lock);
    return loop.failed_index == SIZE_MAX ? VARVE_OK : error_copy(err, &loop.failure);
}
