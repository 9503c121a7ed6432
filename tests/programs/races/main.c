/* The preload library's own code, linked in with ThreadSanitizer. In place of the hooks, which the
 * sanitizer has too, threads report made-up blocks. They share nothing, so that no lock of the
 * test's can hide a race. */
#include "capture/session/events.h"
#include "capture/session/lifecycle.h"
#include "capture/session/visits.h"
#include "tests/programs/host.h"

enum { THREADS = 12, GENERATIONS = 3, ROUNDS = 2000, DEPTH = 12 };

static NOINLINE void report_life(char *block)
{
    if (mp_enter(MP_CALLER, NULL))
        mp_record_allocation(MP_CALL_MALLOC, block, FIRST, &MP_CALLER_REGISTERS());
    if (mp_enter(MP_CALLER, block)) {
        mp_pending pending;
        mp_begin_resize(&pending, MP_CALL_REALLOC, block);
        mp_leave_resized(&pending, MP_CALL_REALLOC, block + 16, SECOND, &MP_CALLER_REGISTERS());
    }
    if (mp_enter(MP_CALLER, block + 16)) {
        mp_record_free(MP_CALL_FREE, block + 16);
        mp_leave();
    }
}

/* Each path is another stack, so definitions keep coming and the tables grow. */
static NOINLINE void follow(unsigned path, int depth, char *block) // NOLINT(misc-no-recursion)
{
    if (!depth) {
        report_life(block);
    } else if (path % 2) {
        follow(path / 2, depth - 1, block);
        __asm__ volatile("" ::: "memory");
    } else {
        follow(path / 2, depth - 1, block);
        __asm__ volatile("nop" ::: "memory");
    }
}

static void *work(void *block)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        follow(round * 7 + (unsigned)(uintptr_t)block / 32, DEPTH, block);
        if (round % 500 == 0)
            mp_record_text(MP_EVENT_MARK, 0, "mark");
    }
    return NULL;
}

static void switch_windows(void)
{
    for (int i = 0; i < 3; i++) {
        usleep(20000);
        mp_busy_set(MP_IN_RECORD);
        mp_lifecycle_stop_window();
        mp_lifecycle_start_window();
        mp_leave();
    }
}

int main(int argc, char **argv)
{
    static char blocks[THREADS][32];
    pthread_t threads[THREADS];
    mp_capture_init(&(mp_capture_config){.environment = environ});
    for (int generation = 0; generation < GENERATIONS; generation++) {
        for (size_t i = 0; i < THREADS; i++)
            threads[i] = start_thread(work, blocks[i]);
        if (argc > 1 && strcmp(argv[1], "windows") == 0)
            switch_windows();
        for (size_t i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    mp_record_exit(0);
    printf("%d\n", THREADS * GENERATIONS * ROUNDS);
    return 0;
}
