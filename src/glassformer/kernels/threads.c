/* Where torch has OpenMP, the kernels use its threads, which would else compete with theirs. They
 * are handed its functions at run time, so a wheel needs no second copy. Otherwise they have a pool. */
#define _GNU_SOURCE
#include "threads.h"

#include <pthread.h>
#include <sched.h>

struct {
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*index)(void), (*count)(void);
} openmp;

typedef struct {
    Work *work;
    const void *job;
    Team *team;
    int core; /* the caller's */
} Task;

#ifdef __linux__
/* Beside a busy process, Linux may put a helper on the caller's core, where the two take turns at each barrier. */
static void leave_core(int core) {
    cpu_set_t allowed, others;
    if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed, CPU_CLR(core, &others);
    if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
#define sched_getcpu() (-1)
#define leave_core(core) (void)(core)
#endif

static void join_in(void *given) {
    Task *task = given;
    if (openmp.index()) leave_core(task->core);
    task->work(task->job, (Worker){openmp.index(), openmp.count(), task->team});
}

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    int64_t helpers, wanted, working;
    Work *work; /* null while the helpers are free */
    const void *job;
    Worker worker;
} pool;

/* Also after a fork, which leaves the helpers behind. */
static void empty_pool(void) {
    pthread_mutex_init(&pool.lock, 0), pthread_cond_init(&pool.posted, 0);
    pool.helpers = pool.wanted = pool.working = 0, pool.work = 0;
}

__attribute__((constructor)) static void start_pool(void) { empty_pool(), pthread_atfork(0, 0, empty_pool); }

static void *help(void *nothing) {
    for (;;) {
        pthread_mutex_lock(&pool.lock);
        while (!pool.wanted) pthread_cond_wait(&pool.posted, &pool.lock);
        Worker worker = {pool.wanted--, pool.worker.count, pool.worker.team};
        pthread_mutex_unlock(&pool.lock);
        pool.work(pool.job, worker);
        __atomic_sub_fetch(&pool.working, 1, __ATOMIC_RELEASE);
    }
    return nothing;
}

void in_parallel(Work *work, const void *job, int64_t threads) {
    Team team = {0};
    Worker worker = {0, 1, &team};
    if (threads < 2) return work(job, worker);
    if (openmp.parallel) return openmp.parallel(join_in, &(Task){work, job, &team, sched_getcpu()}, threads, 0);
    pthread_mutex_lock(&pool.lock);
    for (pthread_t id; pool.helpers + 1 < threads && !pthread_create(&id, 0, help, 0);) pool.helpers++;
    if (pool.helpers && !pool.work) {
        worker.count = threads <= pool.helpers ? threads : pool.helpers + 1;
        pool.work = work, pool.job = job, pool.worker = worker, pool.working = pool.wanted = worker.count - 1;
        pthread_cond_broadcast(&pool.posted);
    }
    pthread_mutex_unlock(&pool.lock);
    work(job, worker);
    if (worker.count == 1) return;
    while (__atomic_load_n(&pool.working, __ATOMIC_ACQUIRE)) sched_yield();
    pthread_mutex_lock(&pool.lock);
    pool.work = 0;
    pthread_mutex_unlock(&pool.lock);
}

/* OpenMP's own barrier calls the system each time, which takes longer than most operations on one row. */
void wait_for_all(Worker worker) {
    Team *team = worker.team;
    if (worker.count == 1) return;
    int64_t round = __atomic_load_n(&team->rounds, __ATOMIC_ACQUIRE);
    if (__atomic_add_fetch(&team->arrived, 1, __ATOMIC_ACQ_REL) == worker.count) {
        __atomic_store_n(&team->arrived, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&team->rounds, round + 1, __ATOMIC_RELEASE);
    }
    for (int spins = 0; __atomic_load_n(&team->rounds, __ATOMIC_ACQUIRE) == round; spins++)
        if (spins > 400000) sched_yield(); /* no sooner, as a busy neighbour then keeps the core for long */
}
