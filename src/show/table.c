/* SPDX-License-Identifier: Apache-2.0 */
#include "show/table.h"

#include <sys/param.h>

#include "base/json_path.h"
#include "base/mem.h"

void show_table(FILE *out, const json_t *rows, const char *indent)
{
    size_t columns = json_array_size(json_array_get(rows, 0));
    AUTO_FREE size_t *widths = xcalloc(columns + 1, sizeof *widths);
    for (size_t i = 0; i < json_array_size(rows); i++)
        for (size_t j = 0; j + 1 < columns; j++)
            widths[j] =
                MAX(widths[j], json_string_length(json_array_get(json_array_get(rows, i), j)) + 2);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        fputs(indent, out);
        for (size_t j = 0; j < columns; j++)
            fprintf(out, "%-*s", (int)widths[j],
                    json_path_string(json_array_get(json_array_get(rows, i), j)));
        fputc('\n', out);
    }
}
