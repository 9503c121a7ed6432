#include "tools/mpmerge/naming.h"

#include "lib/edit/redact.h"
#include "lib/symbols/embed.h"
#include "libfmt/continue.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/mpmerge/writing.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

int naming_embed(mp_reader *reader, const mp_resolver_options *search,
                 const mp_writer_options *options)
{
    mp_sink sink = output_sink();
    mp_writer *writer;
    if (mp_merge_unsealed(reader, options, &sink, &writer) != MP_OK)
        return output_errno() ? output_failed(output_errno()) : inputs_failed(reader);
    mp_resolver *resolver = NULL;
    mp_status status = mp_resolver_new(search, &resolver);
    if (status == MP_OK)
        status = mp_embed_symbols(resolver, reader, writer);
    mp_resolver_free(resolver);
    return writing_end(writer, reader, status);
}

int naming_redact(mp_reader *reader, const mp_resolver_options *search,
                  const mp_writer_options *options)
{
    uint64_t seed;
    if (getentropy(&seed, sizeof seed) != 0) {
        cli_say("cannot get random bytes for the new ids: %s", strerror(errno));
        return EXIT_USAGE;
    }
    mp_sink sink = output_sink();
    mp_names *names = NULL;
    mp_writer *writer = NULL;
    mp_status status = mp_writer_new(options, &sink, &writer);
    if (status == MP_OK)
        status = mp_names_new(&(mp_names_options){.resolver = *search}, &names);
    if (status == MP_OK)
        status = mp_redact(reader, names, seed, writer);
    mp_names_free(names);
    return writing_end(writer, reader, status);
}
