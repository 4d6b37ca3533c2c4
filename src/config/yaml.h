/* SPDX-License-Identifier: Apache-2.0 */
/* yaml: reads YAML, either checked against the settings table or as a plain tree. */
#pragma once

#include <jansson.h>
#include <yaml.h>

#include "base/error.h"
#include "base/span.h"
#include "catalog/settings.h"

/* Reads a settings file. *out maps each dotted key in it to {"value": ..., "origin": ...}, and
 * the caller owns it. Errors begin with `name` and the line. */
int yaml_read_settings(const char *name, struct span text, json_t **out, struct error *err);

/* Reads one setting's value. The caller owns *out. */
int yaml_read_value(const struct setting *setting, struct span text, json_t **out,
                    struct error *err);

/* Reads another program's file. Every scalar becomes a string, or null. The caller owns *out. */
int yaml_read_tree(const char *name, struct span text, json_t **out, struct error *err);

/* For a caller that reads libyaml's events. Borrows `text`. Delete the parser even after a
 * failure. */
int yaml_parser_open_text(yaml_parser_t *parser, struct span text, struct error *err);

/* Describes the parser's error in err, and sets *line. Returns -EINVAL. */
int yaml_parser_refuse(const yaml_parser_t *parser, struct span text, size_t *line,
                       struct error *err);
