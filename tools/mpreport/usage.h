#ifndef MP_TOOLS_MPREPORT_USAGE_H
#define MP_TOOLS_MPREPORT_USAGE_H

extern const char report_usage[];

#endif
