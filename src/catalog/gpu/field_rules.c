/* SPDX-License-Identifier: Apache-2.0 */
#include "catalog/gpu/field_rules.h"

#include <math.h>

double field_rule_limit(const struct field_rule *row, const struct gpu_model *model)
{
    static const double gigatransfers[] = {NAN, 2.5, 5, 8, 16, 32, 64};
    if (!row->per_pcie_speed)
        return row->limit;
    return model ? ceil(row->limit * gigatransfers[model->pcie_generation] * 60) / 60 : NAN;
}

bool field_rule_reads(const struct field_rule *row, unsigned id)
{
    return id == row->field || id == row->plus_field ||
           (row->every_part && field_by_id(id).field == field_by_id(row->field).field);
}
