/* SPDX-License-Identifier: Apache-2.0 */
/* Tests which GPU a device plugin's id names. */
#include "test_node.h"

#include "judge/checkpoint.h"
#include "k8s/device_plugin/devices.h"

enum {
    NO_GPU = -1,
    GPU_IS_LOST = 15,
};

static int find_index(const struct node_state *state, const char *id)
{
    const struct gpu_state *gpu = devices_find_gpu(state, id);
    return gpu ? (int)(gpu - state->gpus) : NO_GPU;
}

static void number_gpus(struct test_node *fixture, uint64_t first, uint64_t second)
{
    fixture->snapshot.listed[0].device_number = (struct reading){true, first};
    fixture->snapshot.listed[1].device_number = (struct reading){true, second};
    poll_node(fixture);
}

static void lose_second_gpu(struct test_node *fixture)
{
    fixture->snapshot.listed[1] = (struct driver_gpu){0};
    fail_gpu(fixture, 1, GPU_IS_LOST);
    poll_node(fixture);
}

UNIT(an_id_names_a_gpu_by_uuid_or_by_device_file)
{
    static const struct {
        const char *why, *id;
        int want;
    } cases[] = {
        {"a UUID", "GPU-1", 1},
        {"a replica of it", "GPU-1::3", 1},
        {"the number is not the index", "nvidia0", 1},
        {"two digits", "nvidia10", 0},
        {"the start of another number", "nvidia1", NO_GPU},
        {"a partition", "nvidia10/gi0", 0},
        {"a replica", "nvidia0/vgpu10", 1},
        {"a replica of a partition", "nvidia0/gi1/vgpu2", 1},
        {"no number", "nvidia", NO_GPU},
        {"another device file", "nvidia0x", NO_GPU},
        {"another plugin's device", "0", NO_GPU},
        {"nothing", "", NO_GPU},
    };
    TEST_NODE(fixture);
    assert_int_equal(find_index(fixture->node, "nvidia0"), NO_GPU);
    number_gpus(fixture, 10, 0);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (find_index(fixture->node, cases[i].id) != cases[i].want)
            fail_msg("%s", cases[i].why);
}

UNIT(a_lost_gpu_keeps_its_number_until_the_next_boot)
{
    TEST_NODE(fixture);
    number_gpus(fixture, 1, 0);
    lose_second_gpu(fixture);

    struct node_state *loaded = NULL;
    json_auto_t *saved = checkpoint_save(fixture->node);
    assert_int_equal(checkpoint_load(saved, &loaded, &(struct error){""}), 0);
    assert_int_equal(find_index(loaded, "nvidia0"), 1);
    node_state_free(loaded);

    reboot(fixture);
    assert_int_equal(find_index(fixture->node, "nvidia0"), NO_GPU);
    assert_int_equal(find_index(fixture->node, "nvidia1"), 0);
}

UNIT(a_number_belongs_to_the_gpu_that_had_it_last)
{
    TEST_NODE(fixture);
    number_gpus(fixture, 0, 1);
    fixture->snapshot.listed[0].device_number.known = false;
    fixture->snapshot.listed[1].device_number.value = 0;
    poll_node(fixture);
    assert_int_equal(find_index(fixture->node, "nvidia0"), 1);
    assert_int_equal(find_index(fixture->node, "nvidia1"), NO_GPU);
}

UNIT_MAIN(cmocka_unit_test(an_id_names_a_gpu_by_uuid_or_by_device_file),
          cmocka_unit_test(a_lost_gpu_keeps_its_number_until_the_next_boot),
          cmocka_unit_test(a_number_belongs_to_the_gpu_that_had_it_last))
