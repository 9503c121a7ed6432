/* Redraws a report in place. It leaves the terminal's modes alone, so Ctrl-C needs no clean-up. */
#ifndef MP_TOOLS_MPREPORT_SCREEN_H
#define MP_TOOLS_MPREPORT_SCREEN_H

#include "lib/report/formats/formats.h"
#include "tools/common/follow.h"

size_t screen_rows_for_table(void);

/* While the run goes on, shows only what fits. False if there is no memory. */
bool screen_show(const mp_format *format, const mp_report *report, const mp_style *style,
                 const follower *files);

#endif
