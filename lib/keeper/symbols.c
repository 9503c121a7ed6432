#include "lib/keeper/symbols.h"

#include "lib/base/os.h"
#include "lib/keeper/resources.h"
#include "lib/symbols/embed.h"
#include "libfmt/evidence.h"

#include <fcntl.h>
#include <stdio.h>

/* Shared, so that the modules of many workers are each read once. */
static mp_resolver *resolver;
static mp_rights resolver_rights;

static int root_fd = -1;
static char root_path[MP_PROC_PATH_MAX];

void mp_symbols_look_under(uint32_t proc_id)
{
    char path[MP_PROC_PATH_MAX];
    /* While this stays open, so do the mounts beneath that root. */
    mp_os_open(mp_proc_path(path, proc_id, "ns/mnt"), O_RDONLY, 0);
    root_fd = mp_os_open(mp_proc_path(path, proc_id, "root"), O_PATH | O_DIRECTORY, 0);
    snprintf(root_path, sizeof root_path, "/proc/self/fd/%d", root_fd);
}

void mp_symbols_close_others(void)
{
    mp_resources_close_all_but(&root_fd, 1);
}

static mp_status embed(void *context, mp_reader *reader, mp_writer *writer)
{
    (void)context;
    const mp_resolver_options options = {.sysroot = root_fd < 0 ? NULL : root_path};
    mp_reader_limit_stacks(reader, 0); /* only frames have names */
    mp_status status = resolver ? MP_OK : mp_resolver_new(&options, &resolver);
    return status == MP_OK ? mp_embed_symbols(resolver, reader, writer) : status;
}

mp_addition mp_symbols_addition(mp_rights least)
{
    if (least.user != resolver_rights.user || least.group != resolver_rights.group)
        mp_release_shared_resolver();
    resolver_rights = least;
    return (mp_addition){.write = embed, .rights = least};
}

mp_error mp_append_symbols(const mp_outcome *file, const mp_settings *settings)
{
    mp_addition symbols = mp_symbols_addition(file->rights);
    symbols.is_last = true;
    return mp_append_to_file(file, &symbols, settings);
}

void mp_release_shared_resolver(void)
{
    mp_resolver_free(resolver);
    resolver = NULL;
}
