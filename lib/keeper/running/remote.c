#include "lib/keeper/running/remote.h"

#include "lib/base/os.h"

#include <errno.h>
#include <sys/uio.h>

bool mp_remote_read(const mp_remote *remote, uint64_t address, void *buffer, size_t size)
{
    errno = EFAULT;
    if (remote->fd >= 0)
        return address <= INT64_MAX && mp_os_read_at(remote->fd, buffer, size, address) == size;
    struct iovec here = {buffer, size}, there = {(void *)(uintptr_t)address, size};
    return process_vm_readv((pid_t)remote->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

uint64_t mp_remote_word(const mp_remote *remote, uint64_t address)
{
    uint64_t word;
    return mp_remote_read(remote, address, &word, sizeof word) ? word : 0;
}

bool mp_remote_is_genuine(const mp_remote *remote)
{
    return mp_remote_word(remote, remote->challenge_address) == remote->challenge;
}
