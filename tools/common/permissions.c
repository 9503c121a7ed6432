#include "tools/common/permissions.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"

#include <libgen.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Those to whom a mode's group bits apply: the file's group, and whoever its ACL names. */
typedef struct {
    gid_t group;
    uint64_t acl_hash;
} group_class;

/* Leaves out the entries that only repeat the mode. Gives 0 if there is no ACL. */
static uint64_t hash_acl(const char *path, const char *attribute)
{
    enum { HEADER_SIZE = 4, ENTRY_SIZE = 8 };
    static uint8_t acl[XATTR_SIZE_MAX];
    ssize_t size = getxattr(path, attribute, acl, sizeof acl);
    uint64_t hash = 0;
    for (ssize_t at = HEADER_SIZE; at + ENTRY_SIZE <= size; at += ENTRY_SIZE)
        if (mp_load32(acl + at) & (ACL_USER | ACL_GROUP_OBJ | ACL_GROUP))
            hash = mp_digest_next(hash, mp_hash(acl + at, ENTRY_SIZE));
    return hash;
}

static const char *path_of(const char *source)
{
    return strcmp(source, "-") == 0 ? "/dev/stdin" : source;
}

static bool stat_regular(const char *source, struct stat *file)
{
    int failed = strcmp(source, "-") == 0 ? fstat(STDIN_FILENO, file) : stat(source, file);
    return !failed && S_ISREG(file->st_mode);
}

/* Under another group, a user may move from the group's bits to the others', or back. Then both
 * get only what both had. */
static mode_t allowed_by(const char *source, group_class class)
{
    struct stat file;
    if (!stat_regular(source, &file))
        return ACCESSPERMS;
    if (file.st_gid == class.group &&
        hash_acl(path_of(source), XATTR_NAME_POSIX_ACL_ACCESS) == class.acl_hash)
        return file.st_mode;
    mode_t both = file.st_mode & file.st_mode >> 3 & S_IRWXO;
    return (file.st_mode & S_IRWXU) | both << 3 | both;
}

void permissions_inherit(int fd, const char *path, const char *const *sources, size_t count)
{
    mode_t mask = umask(0);
    umask(mask);
    mode_t mode = DEFFILEMODE & ~mask;
    struct stat file;
    for (size_t i = 0; i < count; i++)
        if (stat_regular(sources[i], &file) &&
            mode & S_IRWXG & file.st_mode & ~(file.st_mode << 3) &&
            fchown(fd, (uid_t)-1, file.st_gid) == 0)
            break;
    if (fstat(fd, &file) != 0)
        return;
    group_class class = {file.st_gid, hash_acl(path, XATTR_NAME_POSIX_ACL_ACCESS)};
    for (size_t i = 0; i < count; i++)
        mode &= allowed_by(sources[i], class) | S_IRUSR;
    /* Some file systems have no modes, which is no reason to give up. */
    (void)fchmod(fd, mode);
}

mode_t permissions_denied_by(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *parent = dirname(copy);
    struct stat directory;
    bool sets_group = stat(parent, &directory) == 0 && directory.st_mode & S_ISGID;
    group_class class = {sets_group ? directory.st_gid : getegid(),
                         hash_acl(parent, XATTR_NAME_POSIX_ACL_DEFAULT)};
    return ~allowed_by(path, class) & (S_IRWXG | S_IRWXO);
}
