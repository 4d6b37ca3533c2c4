/* SPDX-License-Identifier: Apache-2.0 */
/* keys: finds a row of a settings table by its dotted key, or says which was probably meant. */
#pragma once

#include "base/error.h"
#include "catalog/settings.h"

/* Returns NULL for a key that the table lacks. */
const struct setting *keys_find(const struct setting *table, const char *key);

/* Whether `name` is what comes before the dot of some key, as "gpu" is. */
bool keys_have_section(const struct setting *table, const char *name);

/* Fills err for an unknown key, naming the nearest, and returns -EINVAL. Sections are among
 * the candidates when the key had others beneath it. */
int keys_refuse(const struct setting *table, const char *key, bool has_children, struct error *err);

/* Likewise for a section, or with "" the file, that was given a value in place of keys. */
int keys_refuse_section(const struct setting *table, const char *section, struct error *err);
