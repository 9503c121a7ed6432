/* A pre-fork server in miniature, with two things for a profiler to find: every session leaks, and
 * one worker is killed while it builds a large export, as the kernel's OOM killer would do. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 3, REQUESTS = 60000, DOOMED_WORKER = 1, EXPORT_ROWS = 400 };

/* Keeps the compiler from removing an allocation that nothing reads. */
static void *volatile latest;

static void *filled(void *block, size_t size)
{
    if (!block)
        abort();
    latest = memset(block, 'x', size);
    return block;
}

static void *load_templates(void)
{
    return filled(malloc(2 << 20), 2 << 20);
}

static void open_session(void)
{
    filled(malloc(1024), 1024);
}

static void render_page(unsigned request)
{
    size_t size = 200 + request * 7919 % 3000;
    free(filled(malloc(size), size));
}

static void handle_request(unsigned request)
{
    if (request % 50 == 0)
        open_session();
    render_page(request);
    if (request % 500 == 0)
        usleep(4000);
}

static void build_export(void)
{
    for (int row = 0; row < EXPORT_ROWS; row++)
        filled(malloc(32 << 10), 32 << 10);
    raise(SIGKILL);
}

static void serve(int worker)
{
    for (unsigned request = 0; request < REQUESTS; request++) {
        handle_request(request);
        if (worker == DOOMED_WORKER && request == REQUESTS * 3 / 4)
            build_export();
    }
}

int main(void)
{
    void *templates = load_templates();
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) {
            serve(worker);
            free(templates);
            return 0;
        }
    }
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (WIFSIGNALED(status))
            printf("server: worker %d was killed\n", (int)pid);
    }
    free(templates);
    return 0;
}
