#include "lib/session/programs.h"

#include "lib/base/os.h"
#include "lib/session/run.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

/* As the kernel has them. */
enum { HEAD_SIZE = 256, MOST_INTERPRETERS = 5 };

typedef union {
    char text[HEAD_SIZE + 1];
    ElfW(Ehdr) elf;
} file_head;

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

const char *mp_obstacle_text(mp_obstacle obstacle)
{
    static const char texts[][MP_OBSTACLE_TEXT_MAX] = {
        [MP_OBSTACLE_STATIC] = " is not recorded: it is linked statically, so it loads no library; "
                               "link it dynamically",
        [MP_OBSTACLE_SETUID] = " is not recorded: it runs setuid or setgid, so the loader ignores "
                               "LD_PRELOAD; run it as its owner, or run a plain copy",
        [MP_OBSTACLE_CAPABILITIES] = " is not recorded: it has file capabilities, so the loader "
                                     "ignores LD_PRELOAD; run it as root, or run a plain copy",
        [MP_OBSTACLE_ENVIRONMENT] =
            " is not recorded, nor what it starts: its parent took " MP_LIBRARY_NAME
            " out of LD_PRELOAD; pass that and MP_* on",
        [MP_OBSTACLE_RUN] = " is not recorded as part of this run: its parent took the MP_* "
                            "variables out of its environment; pass them on",
        [MP_OBSTACLE_LIBRARY] =
            " is not recorded, nor what it starts: it may not read " MP_LIBRARY_NAME
            " as that user, or under that root; install it where it may",
        [MP_OBSTACLE_32_BIT] = " is not recorded, nor what it starts: it is a 32-bit program, and "
                               "the preload library is for 64-bit ones",
        [MP_OBSTACLE_PROCESSOR] = " is not recorded, nor what it starts: it is built for another "
                                  "processor than the preload library",
        [MP_OBSTACLE_LIBC] = " is not recorded, nor what it starts: its C library is not glibc, "
                             "which the preload library needs"};
    return texts[obstacle];
}

static bool is_executable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool mp_program_find(char path[PATH_MAX], const char *name, bool searching)
{
    const char *directory = "";
    if (searching && !strchr(name, '/')) {
        const char *list = environ ? mp_find_variable(environ, "PATH") : NULL;
        directory = list ? list : "/bin:/usr/bin";
    }
    for (size_t size;; directory += size + 1) {
        size = strcspn(directory, ":");
        if (size + strlen(name) + 2 <= PATH_MAX) {
            stpcpy(stpcpy(mempcpy(path, directory, size), size ? "/" : ""), name);
            if (is_executable(path))
                return true;
        }
        if (!directory[size])
            return false;
    }
}

static bool is_glibc_loader(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strstr(name, "ld-linux") == name || strstr(name, "ld-lsb") == name ||
           strstr(name, "ld-2.") == name || strstr(name, "ld.so") == name ||
           strstr(name, "ld64.so") == name;
}

static mp_obstacle linking_obstacle(int fd, const char *path, const ElfW(Ehdr) * header)
{
    if (header->e_ident[EI_CLASS] == ELFCLASS32)
        return MP_OBSTACLE_32_BIT;
    if (header->e_machine != __ehdr_start.e_machine)
        return MP_OBSTACLE_PROCESSOR;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        char loader[HEAD_SIZE] = "";
        if (mp_os_read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment) !=
            sizeof segment)
            return MP_OBSTACLE_NONE;
        if (segment.p_type != PT_INTERP)
            continue;
        bool named = segment.p_filesz < sizeof loader &&
                     mp_os_read_at(fd, loader, sizeof loader - 1, segment.p_offset);
        return named && !is_glibc_loader(loader) ? MP_OBSTACLE_LIBC : MP_OBSTACLE_NONE;
    }
    /* A loader, which names no other, can itself be the command. */
    if (strstr(path, "/ld-musl-"))
        return MP_OBSTACLE_LIBC;
    return !header->e_phnum || is_glibc_loader(path) ? MP_OBSTACLE_NONE : MP_OBSTACLE_STATIC;
}

static mp_obstacle privilege_obstacle(const char *path)
{
    struct stat file;
    struct statfs mount;
    if (stat(path, &file) != 0)
        return MP_OBSTACLE_NONE;
    bool other_user = file.st_mode & S_ISUID && file.st_uid != getuid();
    bool other_group = file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getgid();
    mp_obstacle obstacle = MP_OBSTACLE_NONE;
    if ((other_user || other_group) && prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) != 1)
        obstacle = MP_OBSTACLE_SETUID;
    else if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        obstacle = MP_OBSTACLE_CAPABILITIES;
    return obstacle && statfs(path, &mount) == 0 && mount.f_flags & ST_NOSUID ? MP_OBSTACLE_NONE
                                                                              : obstacle;
}

mp_obstacle mp_program_obstacle(char path[PATH_MAX])
{
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++) {
        file_head head = {0};
        mp_obstacle obstacle = MP_OBSTACLE_NONE;
        int fd = mp_os_open(path, O_RDONLY | O_NONBLOCK, 0);
        if (fd >= 0 && mp_os_read_at(fd, head.text, HEAD_SIZE, 0) >= sizeof head.elf &&
            memcmp(head.text, ELFMAG, SELFMAG) == 0)
            obstacle = linking_obstacle(fd, path, &head.elf);
        mp_os_close(fd);
        if (memcmp(head.text, "#!", 2) != 0)
            return obstacle ? obstacle : privilege_obstacle(path);
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = 0;
        if (!mp_program_find(path, interpreter, false))
            break;
    }
    return MP_OBSTACLE_NONE;
}
