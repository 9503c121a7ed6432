/* Writes a report and its history as one page. */
#ifndef MP_REPORT_HTML_HTML_H
#define MP_REPORT_HTML_HTML_H

#include "lib/report/style.h"

mp_format_writer mp_write_html;

#endif
