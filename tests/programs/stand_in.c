/* Plays the programs that the manual's commands run, chosen by the name that it is called by. */
#include "include/mp/capture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

#define SITE __attribute__((noinline)) static void

static void *volatile latest;

SITE reserve_arena(void)
{
    latest = malloc(256 * MIB);
}

SITE load_table(void)
{
    latest = memset(malloc(4 * MIB), 1, 4 * MIB);
}

SITE config_defaults_load(void)
{
    latest = malloc(100);
}

SITE open_session(void)
{
    latest = malloc(MIB);
}

SITE serve(void)
{
    for (int request = 0; request < 40; request++) {
        open_session();
        free(latest = malloc(100));
        usleep(2000);
    }
}

/* Serves in the background for as long as server.pid exists. */
static int be_a_daemon(void)
{
    FILE *file = fopen("server.pid", "w");
    pid_t pid = file ? fork() : -1;
    if (pid)
        return pid < 0 || fprintf(file, "%d\n", (int)pid) < 0 || fclose(file);
    while (access("server.pid", F_OK) == 0) {
        free(latest = malloc(100));
        usleep(2000);
    }
    return 0;
}

int main(int argc, char **argv)
{
    const char *name = basename(argv[0]);
    if (argc > 1)
        return be_a_daemon();
    config_defaults_load();
    if (strcmp(name, "run-tests") == 0)
        return 0;
    if (strcmp(name, "app") == 0)
        reserve_arena();
    load_table();
    mp_capture_mark("loaded");
    if (strcmp(name, "server") == 0) {
        pid_t worker = fork();
        serve();
        return worker < 0 || (worker && wait(NULL) != worker);
    }
    return 0;
}
