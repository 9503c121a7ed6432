#include "lib/keeper/symbols.h"

#include "lib/symbols/embed.h"

/* Shared, so that the modules of many workers are each read once. */
static mp_resolver *resolver;
static rights resolver_rights;

static mp_status embed(void *context, mp_reader *reader, mp_writer *writer)
{
    (void)context;
    mp_status status = resolver ? MP_OK : mp_resolver_new(NULL, &resolver);
    return status == MP_OK ? mp_embed_symbols(resolver, reader, writer) : status;
}

addition symbols_addition(rights least)
{
    if (least.user != resolver_rights.user || least.group != resolver_rights.group)
        symbols_release();
    resolver_rights = least;
    return (addition){.write = embed, .rights = least};
}

mp_error symbols_append(const outcome *file, uint64_t max_size)
{
    addition symbols = symbols_addition(file->rights);
    return append_to_file(file, &symbols, max_size);
}

void symbols_release(void)
{
    mp_resolver_free(resolver);
    resolver = NULL;
}
