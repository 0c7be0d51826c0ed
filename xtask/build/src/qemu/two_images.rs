//! `cargo xtask qemu --machine two-images`: a program on each core of the Cortex-M board, linked apart.

use anyhow::{Result, ensure};
use runner::PASSED;
use xshell::{Shell, cmd};

use super::guest::path_option;
use crate::machine::Machine;
use crate::progress;
use crate::tally::Tally;

/// That of the queues, which starts as garbage.
const REGION: &str = "0x38020000";

pub fn run(sh: &Shell, timeout: u32, tally: &mut Tally) -> Result<()> {
    let (machine, scratch) = (Machine::named(sh, "cortex-m")?, sh.create_temp_dir()?);
    machine.require_qemu(sh)?;
    let build = machine.cargo(sh, "build")?.arg("--manifest-path=firmware/two-images/Cargo.toml");
    progress::show("building two images", || build.run())?;
    let garbage = scratch.path().join("garbage");
    sh.write_file(
        &garbage,
        Vec::from_iter((0..1024u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8)),
    )?;

    let mut qemu = machine.qemu(&machine.product("first"), 2, "");
    qemu.args(["-device", &format!("loader,file={}", path_option(&machine.product("second")))]);
    qemu.args([
        "-device",
        &format!("loader,file={},addr={REGION},force-raw=on", path_option(&garbage)),
    ]);
    let (program, args, timeout) = (qemu.get_program(), qemu.get_args(), timeout.to_string());
    let output = cmd!(sh, "timeout {timeout} {program} {args...}")
        .stdin("")
        .quiet()
        .ignore_status()
        .output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    text.lines()
        .filter_map(|line| line.strip_prefix("ok "))
        .for_each(|name| tally.record(name, Ok(())));
    ensure!(output.status.code() == Some(PASSED), "QEMU ended with {}:\n{text}", output.status);
    Ok(())
}
