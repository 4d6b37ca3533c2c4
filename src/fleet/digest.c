/* SPDX-License-Identifier: Apache-2.0 */
#include "fleet/digest.h"

#include <gnutls/crypto.h>
#include <stdlib.h>

struct digest digest_of(const char *text)
{
    unsigned char sum[32];
    struct digest digest;
    gnutls_datum_t half = {sum, sizeof sum / 2};
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), sum) < 0 ||
        gnutls_hex_encode(&half, digest.text, &(size_t){sizeof digest.text}) < 0)
        abort(); /* fails only when out of memory */
    return digest;
}

bool digest_equals(const struct digest *a, const struct digest *b)
{
    return gnutls_memcmp(a->text, b->text, sizeof a->text) == 0;
}
