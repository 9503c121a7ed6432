/* Wraps bytes as they might be for transfer. */
#ifndef MP_TESTS_PACKING_H
#define MP_TESTS_PACKING_H

#include "tests/support/blob.h"

blob pack_gzip(const blob *file);

/* With blocks of 64 KiB and a checksum of the content. */
blob pack_lz4(const blob *file);

/* Likewise. */
blob pack_zstd(const blob *file);

#endif
