# Constants are enumerators here, and clang 19's -Wconversion warns where one meets a double.
MP_CFLAGS += -Wno-enum-float-conversion
