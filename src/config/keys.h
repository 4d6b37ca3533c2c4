/* SPDX-License-Identifier: Apache-2.0 */
/* keys: finds a row of a settings table by its dotted key, or suggests the nearest key. */
#pragma once

#include "base/error.h"
#include "catalog/settings.h"

/* Returns NULL if the table has no such key. */
const struct setting *keys_find(const struct setting *table, const char *key);

/* Whether `name` is the part before the dot in some key, such as "gpu". */
bool keys_have_section(const struct setting *table, const char *name);

/* Fills err for an unknown key, with the nearest key, and returns -EINVAL. With `has_children`, the
 * suggestion may also be a section. */
int keys_refuse(const struct setting *table, const char *key, bool has_children, struct error *err);

/* Fills err for a section that has a value instead of keys, and returns -EINVAL. The section "" is
 * the whole file. */
int keys_refuse_section(const struct setting *table, const char *section, struct error *err);
