#include "ingest/crew.h"

#include <pthread.h>
#include <signal.h>

#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"

#define MOST_THREADS 8

struct crew {
    pthread_mutex_t lock; /* Guards all that follows, and the tasks. */
    pthread_cond_t work;
    pthread_cond_t task_ended;
    struct task *queue;
    pthread_t threads[MOST_THREADS];
    unsigned thread_count;
    unsigned busy_count;
    bool is_closing;
};

static void *thread_main(void *context);

static void add_thread(struct crew *crew)
{
    sigset_t all;
    sigset_t previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&crew->threads[crew->thread_count], NULL, thread_main, crew) == 0)
        crew->thread_count++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static struct task *earliest(const struct crew *crew)
{
    struct task *found = NULL;

    for (struct task *task = crew->queue; task; task = task->next) {
        if (!task->is_running && (!found || task->due_us <= found->due_us))
            found = task;
    }
    return found;
}

/* Makes sure that a thread watches the queue. */
static void call_for_help(struct crew *crew)
{
    if (crew->busy_count < crew->thread_count)
        pthread_cond_signal(&crew->work);
    else if (crew->thread_count < MOST_THREADS && earliest(crew))
        add_thread(crew);
}

static void dequeue(struct crew *crew, struct task *task)
{
    struct task **link = &crew->queue;

    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    task->is_queued = false;
}

static void run_task(struct crew *crew, struct task *task)
{
    dequeue(crew, task);
    task->is_running = true;
    crew->busy_count++;
    if (crew->queue)
        call_for_help(crew);
    pthread_mutex_unlock(&crew->lock);
    task->run(task->context);
    pthread_mutex_lock(&crew->lock);
    crew->busy_count--;
    task->is_running = false;
    pthread_cond_broadcast(&crew->task_ended);
}

static void *thread_main(void *context)
{
    struct crew *crew = context;

    pthread_mutex_lock(&crew->lock);
    while (!crew->is_closing) {
        struct task *task = earliest(crew);

        if (!task) {
            pthread_cond_wait(&crew->work, &crew->lock);
        } else if (task->due_us <= monotonic_us()) {
            run_task(crew, task);
        } else {
            const struct timespec due = {task->due_us / US_PER_SECOND,
                                         task->due_us % US_PER_SECOND * NS_PER_US};

            pthread_cond_timedwait(&crew->work, &crew->lock, &due);
        }
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

varve_status crew_new(struct crew **out, varve_error *err)
{
    pthread_condattr_t monotonic;
    struct crew *crew;

    *out = NULL;
    TRY(MEM_NEW(crew, 1, err));
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->task_ended, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&crew->work, &monotonic);
    pthread_condattr_destroy(&monotonic);
    add_thread(crew);
    if (!crew->thread_count) {
        crew_free(crew);
        return error_set(err, VARVE_NO_MEMORY, "no thread can be started");
    }
    *out = crew;
    return VARVE_OK;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->is_closing = true;
    pthread_cond_broadcast(&crew->work);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->thread_count; i++)
        pthread_join(crew->threads[i], NULL);
    pthread_cond_destroy(&crew->work);
    pthread_cond_destroy(&crew->task_ended);
    pthread_mutex_destroy(&crew->lock);
    mem_free(crew);
}

void crew_schedule(struct crew *crew, struct task *task, int64_t due_us)
{
    pthread_mutex_lock(&crew->lock);
    if (!task->is_cancelled && (!task->is_queued || due_us < task->due_us)) {
        if (!task->is_queued) {
            task->next = crew->queue;
            crew->queue = task;
        }
        task->is_queued = true;
        task->due_us = due_us;
        if (!task->is_running)
            call_for_help(crew);
    }
    pthread_mutex_unlock(&crew->lock);
}

void crew_cancel(struct crew *crew, struct task *task)
{
    pthread_mutex_lock(&crew->lock);
    task->is_cancelled = true;
    if (task->is_queued)
        dequeue(crew, task);
    while (task->is_running)
        pthread_cond_wait(&crew->task_ended, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}
