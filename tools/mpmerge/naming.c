#include "tools/mpmerge/naming.h"

#include "lib/base/memory.h"
#include "lib/edit/redact.h"
#include "lib/symbols/embed.h"
#include "libfmt/continue.h"
#include "libfmt/segment.h"
#include "tools/common/cli.h"
#include "tools/common/inputs.h"
#include "tools/common/output.h"
#include "tools/mpmerge/writing.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

/* The output may be a pipe, so it cannot be read back. Its seal is all that a writer needs to
 * append records of no stream, and is kept as it passes. */
typedef struct {
    uint8_t bytes[MP_SEAL_RECORD_SIZE];
} last_written;

static int write_and_keep(void *context, const void *data, size_t size)
{
    last_written *last = context;
    size_t fresh = MP_LOWER(size, sizeof last->bytes), old = sizeof last->bytes - fresh;
    memmove(last->bytes, last->bytes + fresh, old);
    memcpy(last->bytes + old, (const uint8_t *)data + size - fresh, fresh);
    mp_sink output = output_sink();
    return output.write(output.context, data, size);
}

static int read_kept(void *context, void *buffer, size_t size, uint64_t offset)
{
    const last_written *last = context;
    if (size == sizeof last->bytes && offset + size == output_size())
        memcpy(buffer, last->bytes, size);
    else
        memset(buffer, 0, size);
    return 0;
}

int naming_embed(mp_reader *reader, const mp_resolver_options *search,
                 const mp_writer_options *options)
{
    last_written last = {{0}};
    mp_sink sink = {write_and_keep, &last};
    if (mp_merge(reader, options, &sink) != MP_OK)
        return output_errno() ? output_failed(output_errno()) : inputs_failed(reader);
    mp_resolver *resolver = NULL;
    mp_writer *writer = NULL;
    mp_status status =
        mp_writer_continue(options, &(mp_source){read_kept, &last, output_size()}, &sink, &writer);
    if (status == MP_OK)
        status = mp_resolver_new(search, &resolver);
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
