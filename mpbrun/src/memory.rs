//! How much memory a job can have.

use std::fs;
use std::path::Path;

use sysinfo::System;

/// What the machine has available, within the limits of this process's control groups.
pub fn available() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = Cgroups { root: Path::new("/sys/fs/cgroup"), membership: &membership };
    groups.allow(system.available_memory(), system.free_swap())
}

struct Cgroups<'a> {
    root: &'a Path,
    /// Lines of `ID:CONTROLLERS:PATH`. That of version 2 names no controller.
    membership: &'a str,
}

impl Cgroups<'_> {
    /// Goes by a group's limit rather than its free memory, which leaves out caches that it could drop.
    fn allow(&self, memory: u64, swap: u64) -> u64 {
        let (v1, v2) = (|file| self.limit("memory", file), |file| self.limit("", file));
        let memory = memory.min(v1("memory.limit_in_bytes")).min(v2("memory.max"));
        (memory + swap.min(v2("memory.swap.max"))).min(v1("memory.memsw.limit_in_bytes"))
    }

    /// The least number in `file` of the process's group and of those above it. A container may see
    /// only some of them, and `max` is no limit.
    fn limit(&self, controller: &str, file: &str) -> u64 {
        let own = self.membership.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|it| it == controller).then_some(Path::new(path))
        });
        let files =
            own.flat_map(Path::ancestors).map(|it| self.root.join(controller).join(it).join(file));
        let limits = files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
        limits.min().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is allowed of 1,000 bytes of memory and 100 of swap.
    fn allowed(membership: &str, files: &[(&str, &str)]) -> u64 {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Cgroups { root: root.path(), membership }.allow(1000, 100)
    }

    #[test]
    fn the_tightest_limit_of_any_cgroup_above_the_process_counts() {
        let slurm = [
            ("job/step/memory.max", "max"),
            ("job/memory.max", "300"),
            ("job/memory.swap.max", "0"),
            ("other/memory.max", "1"),
        ];
        assert_eq!(allowed("0::/job/step\n", &slurm), 300);
        assert_eq!(allowed("0::/\n", &slurm), 1100);
        assert_eq!(allowed("0::/not/mounted\n", &[("memory.max", "200")]), 300);

        let (membership, memory) =
            ("5:cpu:/other\n4:memory:/a:b\n0::/\n", ("memory/a:b/memory.limit_in_bytes", "400"));
        assert_eq!(allowed(membership, &[memory]), 500);
        let with_swap = ("memory/memory.memsw.limit_in_bytes", "450");
        assert_eq!(allowed(membership, &[memory, with_swap]), 450);
    }
}
