#include "lib/keeper/symbols.h"

#include "lib/symbols/embed.h"

/* Shared, so that the modules of many workers are each read once. */
static mp_resolver *resolver;
static mp_rights resolver_rights;

static mp_status embed(void *context, mp_reader *reader, mp_writer *writer)
{
    (void)context;
    mp_status status = resolver ? MP_OK : mp_resolver_new(NULL, &resolver);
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
    mp_error verdict = mp_append_to_file(file, &symbols, settings);
    if (verdict.status == MP_OK || verdict.status == MP_NOMEM)
        mp_append_parity(file, settings);
    return verdict;
}

void mp_release_shared_resolver(void)
{
    mp_resolver_free(resolver);
    resolver = NULL;
}
