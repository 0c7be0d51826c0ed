//! Follows pages of the manual as a reader would, beside a copy of the checkout.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};
use xtask_build::project;

/// Types the page's commands, saves each Rust block in the file that the prose has last named, and checks that
/// each line of each `text` block is printed. `start` is the reader's first folder, beside or in `mpb`.
pub fn follow(
    sh: &Shell,
    page: &str,
    outside: &Path,
    start: &str,
    build_dir: &Path,
) -> Result<String> {
    let (mut script, mut file) = (String::new(), None);
    for (index, part) in page.split("```").enumerate() {
        let commands = match part.split_once('\n').filter(|_| index % 2 == 1) {
            None => {
                file = part
                    .split('`')
                    .skip(1)
                    .step_by(2)
                    .filter(|span| span.ends_with(".rs"))
                    .last()
                    .or(file);
                continue;
            }
            Some(("sh", block)) => block.to_owned(),
            Some(("rust", block)) => {
                sh.write_file(outside.join(format!("block-{index}")), block)?;
                format!(
                    r#"install -D -m 644 "$1/block-{index}" {}"#,
                    file.context("a program has no file")?
                )
            }
            Some(_) => continue,
        };
        // `sh -e` would let the left side of an `&&` fail.
        script.extend(commands.lines().map(|command| format!("{{ {command}\n}} || exit\n")));
    }
    if !outside.join("mpb").exists() {
        project::copy_sources(sh, &outside.join("mpb"))?;
    }
    let _start = sh.push_dir(outside.join(start));
    let output =
        as_reader(cmd!(sh, "timeout 1200 sh -c {script} page {outside}"), outside, build_dir)?
            .read()?;
    expect_lines(&output, blocks(page, "text").flat_map(str::lines))?;
    Ok(output)
}

/// The code blocks of `page` that are marked with exactly this `language`.
pub fn blocks<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    page.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Checks that `output` has each of the `expected` lines, in any order.
pub fn expect_lines<'a>(output: &str, expected: impl Iterator<Item = &'a str>) -> Result<()> {
    for line in expected {
        ensure!(
            output.lines().any(|printed| printed == line),
            "nothing printed `{line}`:\n{output}"
        );
    }
    Ok(())
}

pub fn as_reader<'a>(command: Cmd<'a>, outside: &Path, build_dir: &Path) -> Result<Cmd<'a>> {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([outside.join("bin")].into_iter().chain(env::split_paths(&path)))?;
    Ok(command
        .quiet()
        .env("PATH", path)
        .env("CARGO_INSTALL_ROOT", outside)
        .env("CARGO_TERM_QUIET", "true")
        // The programs go where the page expects them, and only their parts into our cache.
        .env_remove("CARGO_TARGET_DIR")
        .env("CARGO_BUILD_TARGET_DIR", "target")
        .env("CARGO_BUILD_BUILD_DIR", build_dir))
}

/// The part of `page` under a heading.
pub fn section(sh: &Shell, page: &str, heading: &str) -> Result<String> {
    let text = sh.read_file(page)?;
    let section = text.split("\n## ").find(|section| section.starts_with(heading));
    Ok(section.with_context(|| format!("{page} has no section `{heading}`"))?.into())
}

/// The tutorial, in a folder with a space. Then a new kernel for each other machine, and kernels that fail.
pub fn tutorial(sh: &Shell) -> Result<()> {
    let (scratch, build_dir) = (sh.create_temp_dir()?, &project::target_dir());
    let outside = &scratch.path().join("a reader's folder");
    follow(sh, &sh.read_file("docs/tutorial.md")?, outside, ".", build_dir)?;

    let first_step = section(sh, "docs/tutorial.md", "1.")?.replace("cargo test\n", "");
    for machine in ["riscv64", "aarch64"] {
        let page =
            first_step.replace("x86_64", machine).replace("../kernel", &format!("../{machine}"));
        follow(sh, &page, outside, ".", build_dir)?;
    }
    let fails_with = |folder: &str, words: &[&str], clue: &str| -> Result<()> {
        let _folder = sh.push_dir(outside.join(folder));
        let output = as_reader(cmd!(sh, "cargo {words...}"), outside, build_dir)?
            .ignore_status()
            .output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            !output.status.success() && text.contains(clue),
            "`cargo {words:?}` should fail with `{clue}`:\n{text}"
        );
        Ok(())
    };
    fails_with("mpb", &["xtask", "new", "../kernel"], "is not empty")?;
    let logic = outside.join("aarch64/src/lib.rs");
    let planted = "if cores.len() == 2 { loop {} }\n smp.call_on(Rank(2), || panic!(\"planted\"))?;\n let soon";
    sh.write_file(&logic, sh.read_file(&logic)?.replace("let soon", planted))?;
    fails_with("aarch64", &["run"], "core 2 panicked")?;
    fails_with("aarch64", &["run", "--", "--smp=2", "--timeout=1"], "the kernel hung")?;

    follow(sh, &section(sh, "docs/c.md", "Try it")?, outside, "mpb", build_dir).map(drop)
}
