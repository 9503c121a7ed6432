/* Says what libfmt makes of captures, for comparison with the second reader. Each line of input
 * names some files. Their verdicts and transcript are printed, and their repair is saved beside the
 * first. It aborts if reading a valid file lazily, or by its index, gives anything else. It
 * heals only if it is given an argument. */
#include "tests/support/reading.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_FILES = 8 };

/* Returns whether all are valid. */
static bool print_verdicts(const mp_reader *reader)
{
    bool valid = true;
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        const mp_input_report *input = mp_reader_input(reader, i);
        const mp_error *verdict = &input->verdict;
        printf("%s %s %" PRIu64 " %d\n", mp_status_name(verdict->status),
               verdict->rule ? verdict->rule : "-", verdict->offset, input->complete);
        valid &= verdict->status == MP_OK;
    }
    return valid;
}

static void describe(blob *files, size_t count, const char *first_name, bool heals)
{
    mp_reader *reader = (heals ? read_blobs : read_blobs_unhealed)(files, count, READ_VERIFIED);
    bool valid = print_verdicts(reader);
    blob text = blob_of("", 0), repaired = {0}, path = {0};
    MUST(transcribe(reader, &text));
    printf("%s.\n", (const char *)text.data);
    for (reading_mode mode = READ_LAZILY; valid && mode <= READ_BY_INDEX; mode++) {
        blob other = transcript_of(files, count, mode);
        REQUIRE(blob_equal(&text, &other));
        blob_free(&other);
    }
    mp_sink sink = blob_sink(&repaired);
    MUST(mp_merge(reader, &(mp_writer_options){.index_records = 5}, &sink));
    blob_print(&path, "%s.repaired", first_name);
    blob_save(&repaired, (const char *)path.data);
    mp_reader_free(reader);
    blob_free(&text);
    blob_free(&repaired);
    blob_free(&path);
}

int main(int argc, char **argv)
{
    (void)argv;
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        blob files[MOST_FILES];
        size_t count = 0;
        for (char *name = strtok(line, " \n"); name; name = strtok(NULL, " \n")) {
            REQUIRE(count < MOST_FILES);
            files[count++] = blob_load(name);
        }
        describe(files, count, line, argc > 1);
        while (count)
            blob_free(&files[--count]);
    }
    return 0;
}
