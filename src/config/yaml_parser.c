/* SPDX-License-Identifier: Apache-2.0 */
#include "config/yaml_parser.h"

#include <errno.h>

enum {
    DIRECTIVES_MAX = 256
};

int yaml_parser_open_text(yaml_parser_t *parser, struct span text, struct error *err)
{
    xcheck(yaml_parser_initialize(parser) ? parser : NULL);
    yaml_parser_set_input_string(parser, (const unsigned char *)text.at, span_len(text));

    /* libyaml compares every %TAG directive with every other before it returns an event. */
    for (int count = 0; span_take_through(&text, "%TAG");)
        if (++count > DIRECTIVES_MAX)
            return error_set(err, -EINVAL, "more than %d %%TAG directives", DIRECTIVES_MAX);
    return 0;
}

int yaml_parser_refuse(const yaml_parser_t *parser, struct span text, size_t *line,
                       struct error *err)
{
    xcheck(parser->error == YAML_MEMORY_ERROR ? NULL : err);
    *line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        /* libyaml gives the offset of bad bytes, but not their line. */
        for (size_t i = 0; i < parser->problem_offset; i++)
            *line += span_peek(text, i) == '\n';
        return error_set(err, -EINVAL, "not UTF-8 text: %s", parser->problem);
    }
    /* problem_mark counts characters, not bytes, so it cannot index the text. */
    bool at_tab = parser->error == YAML_SCANNER_ERROR && *parser->buffer.pointer == '\t';
    return error_set(err, -EINVAL, "not valid YAML: %s",
                     at_tab ? "indent with spaces, not tabs" : parser->problem);
}
