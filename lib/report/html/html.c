/* One page that needs no network: the embedded sources of page/, then as much data as fits. */
#include "lib/report/html/html.h"
#include "lib/report/html/data.h"
#include "libfmt/memory_file.h"

enum { LARGEST_DATA = 16 << 20, FINEST_SHARE = 1 << 22 };

/* Made by scripts/embed-page. It ends inside the element that holds the data. */
extern const unsigned char mp_html_page[];

typedef struct {
    mp_buffer text;
    size_t most_parts; /* of a digest that is worth writing out, after one was too long */
} attempt;

static mp_status render(attempt *data, const mp_report *report, const mp_digest *digest, bool last)
{
    size_t parts = digest->frames.pairs.count + digest->cells.pairs.count + digest->steps.count;
    if (parts > data->most_parts && !last)
        return MP_LIMIT;
    data->most_parts = parts - parts / 4;
    FILE *memory = mp_memory_file_open(&data->text);
    bool written = memory && mp_html_write_data(memory, report, digest);
    if (!mp_memory_file_close(memory) || !written)
        return MP_NOMEM;
    return data->text.count > LARGEST_DATA && !last ? MP_LIMIT : MP_OK;
}

bool mp_write_html(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    mp_weights weights;
    mp_status status =
        mp_weights_find(&weights, report->history, report->names) ? MP_LIMIT : MP_NOMEM;
    attempt data = {.most_parts = SIZE_MAX};
    double least = 0;
    while (status == MP_LIMIT) {
        mp_digest digest;
        status = mp_digest_make(&digest, report, &weights, least);
        if (status == MP_OK)
            status = render(&data, report, &digest, least >= weights.total);
        mp_digest_free(&digest);
        if (status == MP_OK) {
            fputs((const char *)mp_html_page, out);
            fwrite(data.text.items, 1, data.text.count, out);
            fputs("</script>\n</body>\n</html>\n", out);
        }
        data.text.count = 0;
        least = least > 0 ? least * 2 : weights.total / FINEST_SHARE;
    }
    free(data.text.items);
    mp_weights_free(&weights);
    return status == MP_OK;
}
