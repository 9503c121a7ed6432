/* Treats thread states as an embedding program may. Each function is for ctypes.PyDLL, and runs the
 * given Python source on a new thread. That needs no headers, so one build fits every version. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

void *PyInterpreterState_Main(void), *PyThreadState_New(void *interpreter);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);
void PyThreadState_Clear(void *state), PyThreadState_Delete(void *state);
int PyGILState_Ensure(void), PyRun_SimpleString(const char *source);
void PyGILState_Release(int previous);

enum { OUTSIDE_SIZE = 7001 };

static void *state;
static sem_t to_owner, to_worker;
static pthread_t worker;

static void run(void *in, const char *source)
{
    PyEval_RestoreThread(in);
    if (PyRun_SimpleString(source) != 0)
        abort();
    PyEval_SaveThread();
}

static __attribute__((noinline)) void allocate_outside(void)
{
    void *volatile block = malloc(OUTSIDE_SIZE);
    free(block);
}

static void take_turn(sem_t *other, sem_t *own)
{
    sem_post(other);
    sem_wait(own);
}

/* Returns the caller's state, which it must restore. */
static void *start(void *(*work)(void *), const char *source)
{
    void *own = PyEval_SaveThread();
    sem_init(&to_owner, 0, 0);
    sem_init(&to_worker, 0, 0);
    pthread_create(&worker, NULL, work, (void *)source);
    return own;
}

static void finish(void *own)
{
    pthread_join(worker, NULL);
    PyEval_RestoreThread(own);
}

static void *outlive_state(void *later_source)
{
    run(state = PyThreadState_New(PyInterpreterState_Main()), "import threading");
    take_turn(&to_owner, &to_worker);
    allocate_outside();
    if (later_source)
        run(PyThreadState_New(PyInterpreterState_Main()), later_source);
    return NULL;
}

/* The worker's state is deleted under it. It then allocates, and runs any source in a new one. */
void deleted(const char *source)
{
    void *own = start(outlive_state, source);
    sem_wait(&to_owner);
    PyEval_RestoreThread(own);
    PyThreadState_Clear(state);
    PyThreadState_Delete(state);
    own = PyEval_SaveThread();
    sem_post(&to_worker);
    finish(own);
}

static void *run_lent_state(void *source)
{
    run(state, source);
    return NULL;
}

static void *lend_state(void *source)
{
    pthread_t borrower;
    state = PyThreadState_New(PyInterpreterState_Main());
    pthread_create(&borrower, NULL, run_lent_state, source);
    sem_wait(&to_owner);
    allocate_outside();
    sem_post(&to_worker);
    pthread_join(borrower, NULL);
    return NULL;
}

/* One thread makes a state, and allocates while another runs it and calls await_lender. */
void lent(const char *source)
{
    finish(start(lend_state, source));
}

void await_lender(void)
{
    take_turn(&to_owner, &to_worker);
}

static void *call_back(void *source)
{
    allocate_outside();
    int previous = PyGILState_Ensure();
    if (PyRun_SimpleString(source) != 0)
        abort();
    PyGILState_Release(previous);
    return NULL;
}

void called_back(const char *source)
{
    finish(start(call_back, source));
}
