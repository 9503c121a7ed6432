#include "lib/keeper/running/remote.h"

#include "lib/base/memory.h"
#include "lib/base/os.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

enum { NO_PAGE = 1 };

static bool fetch(const mp_remote *remote, uint64_t address, void *buffer, size_t size)
{
    errno = EFAULT;
    if (remote->fd >= 0)
        return address <= INT64_MAX && mp_os_read_at(remote->fd, buffer, size, address) == size;
    struct iovec here = {buffer, size}, there = {(void *)(uintptr_t)address, size};
    return process_vm_readv((pid_t)remote->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* NULL if it cannot be read. */
static const uint8_t *cached_page(const mp_remote *remote, uint64_t start)
{
    mp_remote_cache *cache = remote->cache;
    for (size_t i = 0; i < MP_LOWER(cache->fetched, MP_REMOTE_PAGES); i++)
        if (cache->starts[i] == start)
            return cache->pages[i];
    size_t place = cache->fetched++ % MP_REMOTE_PAGES;
    cache->confirmed = false;
    bool ok = fetch(remote, start, cache->pages[place], MP_REMOTE_PAGE);
    cache->starts[place] = ok ? start : NO_PAGE;
    return ok ? cache->pages[place] : NULL;
}

bool mp_remote_read(const mp_remote *remote, uint64_t address, void *buffer, size_t size)
{
    if (!remote->cache)
        return fetch(remote, address, buffer, size);
    if (size > MP_REMOTE_PAGE) {
        remote->cache->confirmed = false;
        return fetch(remote, address, buffer, size);
    }
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = (size_t)((address + done) % MP_REMOTE_PAGE);
        const uint8_t *page = cached_page(remote, address + done - offset);
        if (!page)
            return false;
        part = MP_LOWER(size - done, MP_REMOTE_PAGE - offset);
        memcpy((uint8_t *)buffer + done, page + offset, part);
    }
    return true;
}

uint64_t mp_remote_word(const mp_remote *remote, uint64_t address)
{
    uint64_t word;
    return mp_remote_read(remote, address, &word, sizeof word) ? word : 0;
}

bool mp_remote_is_genuine(const mp_remote *remote)
{
    if (remote->cache && remote->cache->confirmed)
        return true;
    uint64_t word;
    bool is_genuine =
        fetch(remote, remote->challenge_address, &word, sizeof word) && word == remote->challenge;
    if (remote->cache)
        remote->cache->confirmed = is_genuine;
    return is_genuine;
}
