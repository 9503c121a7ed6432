#include "lib/keeper/recorder/place.h"

#include "lib/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

bool mp_place_open(mp_place_of_file *place, const mp_files *files)
{
    char directory[PATH_MAX];
    const char *name = strrchr(files->path, '/') + 1;
    snprintf(directory, sizeof directory, "%.*s", (int)(name - files->path), files->path);
    *place =
        (mp_place_of_file){.directory = open(directory, O_PATH | O_DIRECTORY), .fd = files->fd};
    snprintf(place->name, sizeof place->name, "%.*s", NAME_MAX, name);
    snprintf(place->next_name, sizeof place->next_name, ".%.*s.next", NAME_MAX - 8, name);
    /* With no tail, this is what shows that the file is being written. */
    flock(place->fd, LOCK_EX | LOCK_NB);
    return place->directory >= 0;
}

bool mp_place_is_named(const mp_place_of_file *place)
{
    struct stat named;
    return fstatat(place->directory, place->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
           mp_file_is(place->fd, (mp_file_identity){named.st_dev, named.st_ino});
}

int mp_place_create_next(mp_place_of_file *place)
{
    int fd = openat(place->directory, ".", O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
    unlinkat(place->directory, place->next_name, 0);
    place->next_is_named = fd < 0;
    if (fd < 0)
        fd = openat(place->directory, place->next_name, O_RDWR | O_CREAT | O_EXCL,
                    S_IRUSR | S_IWUSR);
    if (fd >= 0)
        flock(fd, LOCK_EX | LOCK_NB);
    return fd;
}

int mp_place_publish(mp_place_of_file *place, int next)
{
    struct stat own, named;
    char link[MP_PROC_PATH_MAX];
    if (fstat(place->fd, &own) != 0)
        return errno;
    if (fstatat(place->directory, place->name, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
        (named.st_ino != own.st_ino || named.st_dev != own.st_dev))
        return EEXIST;
    /* Whatever the user has made of its rights holds on. */
    bool has_group = fchown(next, own.st_uid, own.st_gid) == 0;
    fchmod(next, own.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
    /* Else a power cut could keep the rename and lose the history. */
    fdatasync(next);
    snprintf(link, sizeof link, "/proc/self/fd/%d", next);
    if (!place->next_is_named &&
        linkat(AT_FDCWD, link, place->directory, place->next_name, AT_SYMLINK_FOLLOW) != 0)
        return errno;
    place->next_is_named = true;
    if (renameat(place->directory, place->next_name, place->directory, place->name) != 0)
        return errno;
    close(place->fd);
    place->fd = next;
    place->next_is_named = false;
    return 0;
}

void mp_place_withdraw(mp_place_of_file *place)
{
    if (place->next_is_named)
        unlinkat(place->directory, place->next_name, 0);
    place->next_is_named = false;
}

uint64_t mp_place_capacity(const mp_place_of_file *place)
{
    struct stat own;
    struct statvfs disk;
    if (fstat(place->fd, &own) != 0 || fstatvfs(place->fd, &disk) != 0 || !disk.f_blocks)
        return UINT64_MAX;
    return (uint64_t)own.st_size + (uint64_t)disk.f_bavail * disk.f_frsize;
}
