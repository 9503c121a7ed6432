/* The page's data, as JSON. page/data.js describes its members. */
#ifndef MP_REPORT_HTML_DATA_H
#define MP_REPORT_HTML_DATA_H

#include "lib/report/html/digest.h"

#include <stdio.h>

/* False if there is no memory. */
bool mp_html_write_data(FILE *out, const mp_report *report, const mp_digest *digest);

#endif
