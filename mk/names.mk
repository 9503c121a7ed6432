# liblzma unpacks MiniDebugInfo. The debuginfod client is loaded on demand; before glibc 2.34, dlopen
# has a library of its own.
REPORT_LIBS += -llzma -ldl
