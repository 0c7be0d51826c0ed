//! The release's C programs, built with today's headers and libraries.

use anyhow::Result;
use xshell::cmd;
use xtask_build::c::install;
use xtask_build::c_kernel;
use xtask_build::machine::Machine;
use xtask_build::project;
use xtask_build::rcce::Installation;

use super::kernels::boot;
use super::release::Release;
use crate::manual::{blocks, expect_lines, section};

pub fn check(Release { today, sh }: &Release) -> Result<()> {
    let (prefix, mpbrun) = (sh.current_dir().join("target/c"), project::build_mpbrun(today)?);
    install(today, "hosted", &prefix)?;
    let run = |sources: &[&str]| {
        let library =
            [format!("-I{}/include", prefix.display()), format!("-L{}/lib", prefix.display())];
        cmd!(sh, "cc -std=c99 -Werror {sources...} {library...} -lmpb -o {prefix}/program")
            .quiet()
            .run()?;
        cmd!(sh, "{mpbrun} -n 4 --timeout 120 {prefix}/program").read()
    };
    let page = section(sh, "docs/c.md", "Try it")?;
    expect_lines(&run(&["c/examples/hello.c"])?, blocks(&page, "text").flat_map(str::lines))?;
    run(&["c/tests/hosted.c", "c/tests/checks.c"])?;

    let rcce = Installation::for_trial(today)?;
    let source = sh.current_dir().join("tests/frozen/rcce.c");
    for compiler in ["cc -std=c89 -pedantic", "cc -DGORY", "c++ -x c++"] {
        rcce.rccerun(3)
            .arg(rcce.compile(compiler, &source.to_string_lossy(), "released")?)
            .run()?;
    }

    install(today, "riscv64", &prefix)?;
    let (machine, kernel) =
        (Machine::named(today, "riscv64")?, c_kernel::build(sh, &prefix, &["-lmpb"])?);
    boot(sh, &machine, &kernel, "", &["-bios", "none", "-serial", "stdio"]).map(drop)
}
