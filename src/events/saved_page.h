/* SPDX-License-Identifier: Apache-2.0 */
/* saved_page: the dashboard as one file, with its scripts, styles and data inside it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void show_saved_page(FILE *out, const json_t *dashboard);
