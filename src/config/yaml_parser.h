/* SPDX-License-Identifier: Apache-2.0 */
/* yaml_parser: starts libyaml's parser on a text, and says why it stopped. */
#pragma once

#include <yaml.h>

#include "base/error.h"
#include "base/span.h"

/* Borrows `text`. Delete the parser whatever the result. */
int yaml_parser_open_text(yaml_parser_t *parser, struct span text, struct error *err);

/* Explains the parser's failure, and gives its line. Returns -EINVAL. */
int yaml_parser_refuse(const yaml_parser_t *parser, struct span text, size_t *line,
                       struct error *err);
