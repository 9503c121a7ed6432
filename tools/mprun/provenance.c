#include "tools/mprun/provenance.h"

#include "lib/base/hash.h"
#include "lib/base/os.h"
#include "lib/keeper/untrusted.h"
#include "lib/tail/layout.h"
#include "libfmt/codecs.h"
#include "libfmt/metadata.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* Gives the stored payload of the next record, if that is intact and of this type. */
static const uint8_t *take_record(mp_cursor *head, uint8_t type, mp_record *record)
{
    mp_cursor header = mp_get_bytes(head, MP_HEADER_SIZE);
    if (header.bad || !mp_record_decode(header.next, record) || record->type != type)
        return NULL;
    mp_cursor payload = mp_get_bytes(head, record->stored_size);
    bool intact =
        !payload.bad && mp_hash(payload.next, record->stored_size) == record->payload_hash;
    return intact ? payload.next : NULL;
}

static bool take_prefix(mp_cursor *text, const char *prefix)
{
    mp_cursor start = mp_get_bytes(text, strlen(prefix));
    return !start.bad && memcmp(start.next, prefix, strlen(prefix)) == 0;
}

static bool is_recorder(mp_cursor writer)
{
    mp_cursor again = writer;
    return take_prefix(&writer, "libmpcapture ") || take_prefix(&again, "mprun ");
}

static void read_first_stream(mp_cursor *head, provenance *result)
{
    mp_record record;
    const uint8_t *stored = take_record(head, MP_RECORD_STREAM, &record);
    mp_decompressor decompressor = {0};
    mp_cursor fields;
    mp_stream_header header = mp_empty_stream_header();
    if (stored && mp_decompress(NULL, &decompressor, &record, stored, &fields) == MP_OK &&
        mp_decode_stream_header(fields, NULL, NULL, &header) == MP_OK) {
        result->origin = header.origin;
        result->pid = header.pid;
    }
    mp_decompressor_clear(NULL, &decompressor);
}

static void read_head(int fd, provenance *result)
{
    static uint8_t bytes[2 * MP_MAX_STREAM_HEADER];
    mp_cursor head = mp_cursor_over(bytes, mp_os_read_at(fd, bytes, sizeof bytes, 0));
    mp_record record;
    const uint8_t *payload =
        take_prefix(&head, MP_SIGNATURE) ? take_record(&head, MP_RECORD_FILE, &record) : NULL;
    mp_file_fields file;
    if (!payload || !mp_decode_file(mp_cursor_over(payload, record.stored_size), &file))
        return;
    result->kind = is_recorder(file.writer) ? FILE_RECORDED : FILE_DERIVED;
    if (result->kind == FILE_RECORDED)
        read_first_stream(&head, result);
}

provenance provenance_of(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return (provenance){.kind = FILE_ABSENT};
    provenance result = {.kind = FILE_FOREIGN};
    if (!S_ISREG(status.st_mode))
        return result;
    if (!status.st_size && !(status.st_mode & S_IXUSR))
        result.kind = FILE_EMPTY;
    int fd = mp_open_if_same_file(path, (mp_file_identity){status.st_dev, status.st_ino}, O_RDONLY);
    if (fd >= 0)
        read_head(fd, &result);
    mp_os_close(fd);
    return result;
}
