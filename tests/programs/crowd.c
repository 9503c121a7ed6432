/* crowd COUNT [HOW]: so many children, all alive at once, that each leak one block. HOW is one of:
 *   killed     they end by SIGKILL
 *   nobody     they become that user
 *   starved    they cannot open any descriptor
 *   sandboxed  the program starts anew, with no network and an empty /dev/shm
 *   confined   the same, in a user namespace too */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;
static int arrivals[2], departure[2];

static int enter_sandbox(char **argv, int more_namespaces)
{
    return unshare(CLONE_NEWNET | CLONE_NEWNS | more_namespaces) ||
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
           mount("none", "/dev/shm", "tmpfs", 0, NULL) || execl(argv[0], argv[0], argv[1], NULL);
}

static int be_child(const char *how)
{
    char byte;
    if (strcmp(how, "starved") == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    if (strcmp(how, "nobody") == 0 && setuid(65534) != 0)
        return 1;
    kept = malloc(7001);
    close(departure[1]);
    close(arrivals[1]);
    return read(departure[0], &byte, 1) || (strcmp(how, "killed") == 0 && raise(SIGKILL));
}

int main(int argc, char **argv)
{
    const char *how = argc > 2 ? argv[2] : "";
    if (strcmp(how, "sandboxed") == 0 || strcmp(how, "confined") == 0)
        return enter_sandbox(argv, strcmp(how, "confined") == 0 ? CLONE_NEWUSER : 0);
    if (argc < 2 || pipe(arrivals) != 0 || pipe(departure) != 0)
        return 1;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        pid_t child = fork();
        if (child <= 0)
            return child < 0 || be_child(how);
    }
    char byte;
    close(arrivals[1]);
    int failures = (int)read(arrivals[0], &byte, 1);
    close(departure[1]);
    for (int status; wait(&status) > 0;)
        failures += WIFEXITED(status) && WEXITSTATUS(status);
    return failures != 0;
}
