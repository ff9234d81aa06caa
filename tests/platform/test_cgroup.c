/* The limits of control groups, read from trees laid out as the kernel shows them. */
#include "platform/cgroup.h"
#include "platform/folder.h"
#include "support/files.h"
#include "support/suite.h"

#define NONE UINT64_MAX
#define GIB (UINT64_C(1) << 30)
#define OTHER_MOUNTS                                          \
    "25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n" \
    "26 25 0:22 / /proc rw,nosuid shared:5 - proc proc rw\n"
#define VERSION_2_MOUNT "35 25 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"

static void put(const char *name, const char *text) {
    path_buffer path;
    expect(path_format(&path, NULL, "%s/%s", absolute_path(".").text, name) == RABBET_OK);
    path_buffer folder = path;
    path_to_parent(&folder);
    expect(folder_make(folder.text, FOLDER_PRIVATE, NULL) == RABBET_OK);
    write_file(path.text, text, strlen(text));
}

static void expect_limits(uint64_t cpus, uint64_t memory) {
    assert_int_equal(cgroup_cpu_limit(absolute_path(".").text), cpus);
    assert_int_equal(cgroup_memory_limit(absolute_path(".").text), memory);
}

TEST(test_system_without_groups_has_no_limits) {
    expect_limits(NONE, NONE);
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", OTHER_MOUNTS);
    expect_limits(NONE, NONE);
}

TEST(test_container_in_version_2_has_its_quota_rounded_up) {
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", OTHER_MOUNTS VERSION_2_MOUNT);
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/memory.max", "max\n");
    expect_limits(NONE, NONE);
    put("sys/fs/cgroup/memory.max", "1073741824\n");
    put("sys/fs/cgroup/cpu.max", "200000 100000\n");
    expect_limits(2, GIB);
    put("sys/fs/cgroup/cpu.max", "125000 50000\n");
    expect_limits(3, GIB);
    put("sys/fs/cgroup/cpu.max", "1000 100000\n");
    expect_limits(1, GIB);
}

TEST(test_tightest_of_nested_groups_counts) {
    put("proc/self/cgroup", "0::/pods.slice/pod:1/app\n");
    put("proc/self/mountinfo", OTHER_MOUNTS VERSION_2_MOUNT);
    put("sys/fs/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/pods.slice/cpu.max", "400000 100000\n");
    put("sys/fs/cgroup/pods.slice/memory.max", "8589934592\n");
    put("sys/fs/cgroup/pods.slice/pod:1/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pods.slice/pod:1/app/cpu.max", "600000 100000\n");
    put("sys/fs/cgroup/pods.slice/pod:1/app/memory.max", "2147483648\n");
    put("sys/fs/cgroup/pods.slice/pod:1/other/memory.max", "4096\n");
    expect_limits(4, 2 * GIB);
}

TEST(test_container_in_version_1_has_its_own_group_mounted) {
    put("proc/self/cgroup", "5:cpuset:/docker/ab\n4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab/job\n");
    put("proc/self/mountinfo",
        OTHER_MOUNTS "30 25 0:28 /docker/a /other ro - cgroup cgroup rw,cpu,cpuacct\n"
                     "31 25 0:27 /docker/ab /sys/fs/cgroup/cpuset ro master:3 - cgroup cgroup rw,cpuset\n"
                     "32 25 0:28 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro master:4 - cgroup cgroup rw,cpu,cpuacct\n"
                     "33 25 0:29 /docker/ab /sys/fs/cgroup/memory ro master:5 - cgroup cgroup rw,memory\n");
    put("otherb/job/tasks", "");
    put("sys/fs/cgroup/cpuset/job/tasks", "");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    expect_limits(NONE, NONE);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "4294967296\n");
    expect_limits(2, 4 * GIB);
    put("sys/fs/cgroup/memory/memory.stat", "cache 0\nhierarchical_memory_limit 1073741824\ntotal_cache 0\n");
    expect_limits(2, GIB);
}

TEST(test_each_controller_is_read_from_the_version_that_has_it) {
    put("proc/self/cgroup", "0::/service\n4:memory:/job\n1:name=systemd:/\n");
    put("proc/self/mountinfo", "36 25 0:31 / /groups/all\\040others rw - cgroup2 none rw\n"
                               "37 25 0:32 / /groups/memory rw - cgroup cgroup rw,memory\n");
    put("groups/all others/service/cpu.max", "300000 100000\n");
    put("groups/all others/service/memory.max", "4096\n");
    put("groups/memory/job/memory.limit_in_bytes", "1073741824\n");
    expect_limits(3, GIB);
}

TEST(test_group_outside_the_namespace_and_damaged_files_give_no_limit) {
    put("proc/self/cgroup", "0::/../sibling\n");
    put("proc/self/mountinfo", " - cgroup2 \n" VERSION_2_MOUNT);
    put("sys/fs/cgroup/cpu.max", "100000 100000\n");
    put("sys/fs/sibling/cpu.max", "100000 100000\n");
    expect_limits(NONE, NONE);
    put("proc/self/cgroup", "\n0\n0::/\n");
    expect_limits(1, NONE);
    put("sys/fs/cgroup/memory.max", "");
    put("sys/fs/cgroup/cpu.max", "100000 0\n");
    expect_limits(NONE, NONE);
    put("sys/fs/cgroup/cpu.max", "100000\n");
    expect_limits(NONE, NONE);
}
