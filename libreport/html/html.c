/* One page that needs no network: the embedded sources of page/, then as much data as fits. */
#include "libreport/formats/formats.h"
#include "libreport/html/data.h"

enum { LARGEST_DATA = 16 << 20, FINEST_SHARE = 1 << 22 };

/* Made by scripts/embed-page. It ends inside the element that holds the data. */
extern const unsigned char mp_html_page[];

/* The caller frees the text, whatever the result. */
static mp_status render(const mp_report *report, const mp_weights *weights, double least,
                        char **text, size_t *size)
{
    mp_digest digest;
    mp_status status = mp_digest_make(&digest, report, weights, least);
    if (status == MP_OK) {
        FILE *memory = open_memstream(text, size);
        bool written = memory && mp_html_write_data(memory, report, &digest) && !ferror(memory);
        if (!memory || fclose(memory) != 0 || !written)
            status = MP_NOMEM;
        else if (*size > LARGEST_DATA && least < weights->total)
            status = MP_LIMIT;
    }
    mp_digest_free(&digest);
    return status;
}

bool mp_write_html(FILE *out, const mp_report *report, const mp_style *style)
{
    (void)style;
    mp_weights weights;
    mp_status status =
        mp_weights_find(&weights, report->history, report->names) ? MP_LIMIT : MP_NOMEM;
    double least = 0;
    while (status == MP_LIMIT) {
        char *text = NULL;
        size_t size = 0;
        status = render(report, &weights, least, &text, &size);
        if (status == MP_OK) {
            fputs((const char *)mp_html_page, out);
            fwrite(text, 1, size, out);
            fputs("</script>\n</body>\n</html>\n", out);
        }
        free(text);
        least = least > 0 ? least * 2 : weights.total / FINEST_SHARE;
    }
    mp_weights_free(&weights);
    return status == MP_OK;
}
