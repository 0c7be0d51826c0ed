//! Each folder of `src/` uses only those below it.

use std::collections::HashMap;
use std::fs;

/// From the ground up.
const FLOORS: &[&str] = &[
    "names", "error", "platform", "memory", "parts", "protocol", "link", "endpoint", "services",
    "hosted", "sim",
];

/// The names in each path that follows `prefix`, down to the first `::` of each.
fn named_after<'s>(prefix: &str, source: &'s str) -> Vec<&'s str> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let paths = source.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim_start().split(|c| !is_in_name(c)).next()).collect()
}

#[test]
fn imports_point_only_downward() {
    let root = fs::read_to_string("src/lib.rs").unwrap();
    let mut heights = HashMap::new();
    for (height, floor) in FLOORS.iter().enumerate() {
        let exports = root.split(';').filter(|item| item.contains(&format!("pub use {floor}::")));
        let names =
            exports.flat_map(|item| item.rsplit("::").next().unwrap().split(['{', ',', '}']));
        heights.extend(names.map(str::trim).chain([*floor]).map(|name| (name, height)));
    }

    let mut uses = 0;
    for path in glob::glob("src/*/**/*.rs").unwrap().map(Result::unwrap) {
        let floor = path.iter().nth(1).unwrap().to_str().unwrap();
        let source = fs::read_to_string(&path).unwrap();
        let code: String = source.lines().filter(|line| !line.trim().starts_with("//")).collect();
        for name in named_after("crate::", &code).into_iter().filter(|name| !name.is_empty()) {
            let height = heights.get(name).unwrap_or_else(|| panic!("{name} is on no floor"));
            assert!(*height <= heights[floor], "{} uses {name}", path.display());
            uses += 1;
        }
    }
    assert!(uses > 100, "only {uses} imports were found");
}
