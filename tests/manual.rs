//! What the manual quotes and names exists. Its whole programs run as doctests.

use std::fs;
use std::path::PathBuf;

fn read(patterns: &[&str]) -> Vec<(PathBuf, String)> {
    let paths = patterns.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).flatten();
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    read(&["*.md", "docs/*.md"])
}

fn is_in(sources: &[(PathBuf, String)], text: &str) -> bool {
    sources.iter().any(|(_, source)| source.contains(text))
}

#[test]
fn each_excerpt_is_from_a_program_that_runs() {
    let programs = read(&[
        "template/src/*.rs",
        "template/boot/src/**/*.rs",
        "qemu-tests/src/**/*.rs",
        "examples/**/*.rs",
        "firmware/*/src/**/*.rs",
        "docs/tutorial.md",
    ]);
    for (path, page) in pages() {
        for excerpt in page.split("```").filter_map(|block| block.strip_prefix("rust,ignore\n")) {
            assert!(is_in(&programs, excerpt), "{} quotes:\n{excerpt}", path.display());
        }
    }
}

#[test]
fn each_excerpt_in_c_is_from_the_kernel_that_boots() {
    let (kernel, page) =
        (read(&["c/kernel/*.c", "c/tests/*.c"]), fs::read_to_string("docs/c.md").unwrap());
    for excerpt in page.split("```").filter_map(|block| block.strip_prefix("c\n")) {
        assert!(is_in(&kernel, excerpt), "docs/c.md quotes:\n{excerpt}");
    }
}

#[test]
fn each_guarantee_names_tests_that_exist() {
    let mut tests = read(&["src/**/*.rs", "tests/**/*.rs", "*/tests/**/*.rs"]);
    tests.extend(read(&["conformance/src/*.rs", "qemu-tests/src/**/*.rs"]));
    let page = fs::read_to_string("docs/guarantees.md").unwrap();
    let promises = page.split("## Not promised").next().unwrap();
    let cells = promises.lines().filter_map(|row| row.split('|').nth(2));
    let names: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(!names.is_empty());
    for name in names {
        assert!(is_in(&tests, &format!("fn {name}")), "there is no test {name}");
    }
}

#[test]
fn each_link_leads_to_a_file() {
    for (path, page) in pages() {
        for target in page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                path.with_file_name(target).exists() || target.is_empty(),
                "{path:?}: {target}"
            );
        }
    }
}
