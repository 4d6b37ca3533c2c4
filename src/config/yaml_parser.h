/* SPDX-License-Identifier: Apache-2.0 */
/* yaml_parser: starts libyaml's parser on a text, and describes its errors. */
#pragma once

#include <yaml.h>

#include "base/error.h"
#include "base/span.h"

/* Borrows `text`. Delete the parser even after a failure. */
int yaml_parser_open_text(yaml_parser_t *parser, struct span text, struct error *err);

/* Describes the parser's error in err, and sets *line. Returns -EINVAL. */
int yaml_parser_refuse(const yaml_parser_t *parser, struct span text, size_t *line,
                       struct error *err);
