//! `cargo xtask rp2040`: embassy firmware on both cores of an emulated RP2040.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};
use xtask_build::machine::Machine;
use xtask_build::table::Table;
use xtask_build::tally::Tally;
use xtask_build::{progress, project};

/// A form of `spsc`, the most that it may take of embassy-sync's cycles, and the goal.
const LIMITS: [(&str, f64, &str); 2] = [("trying", 0.5, "heapless"), ("futures", 1.0, "0.6")];

/// Run the RP2040's examples, conformance cases and round trips on an emulator
#[derive(clap::Args)]
pub struct Args {
    /// Run only this program
    #[arg(value_parser = ["queue", "flash", "conformance", "round_trips"])]
    only: Option<String>,
}

pub fn main(sh: &Shell, Args { only }: Args) -> Result<ExitCode> {
    let (mut tally, is_chosen) =
        (Tally::default(), |name: &str| only.as_ref().is_none_or(|it| it == name));
    for name in ["queue", "flash", "conformance"].into_iter().filter(|name| is_chosen(name)) {
        tally.record(name, emulate(sh, name, "z").and_then(|run| Ok(run.run()?)));
    }
    if is_chosen("flash") {
        tally.record("a core that parks in flash fails the run", park_in_flash(sh));
    }
    if is_chosen("round_trips") {
        tally.record("round trips", round_trips(sh));
    }
    println!(
        "To run an example on a Pico, hold BOOTSEL as you plug it in. GP0 is the console, at 115,200 baud.\n    \
         picotool load --execute {} -t elf",
        Machine::named(sh, "cortex-m")?.product("queue").display()
    );
    Ok(tally.finish())
}

fn build(sh: &Shell, name: &str, opt_level: &str) -> Result<PathBuf> {
    let machine = Machine::named(sh, "cortex-m")?;
    let build = machine.cargo(sh, "build")?.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", opt_level);
    let build = build.args(["--manifest-path=firmware/rp2040/Cargo.toml", "--bin", name]);
    let build =
        build.args(matches!(name, "conformance" | "round_trips").then_some("--features=tests"));
    progress::show(&format!("building `{name}` for the RP2040"), || build.run())?;
    Ok(machine.product(name))
}

fn emulate<'s>(sh: &'s Shell, name: &str, opt_level: &str) -> Result<Cmd<'s>> {
    let (elf, target) = (build(sh, name, opt_level)?, project::target_dir());
    let manifest = "--manifest-path=firmware/rp2040-emulator/Cargo.toml";
    Ok(cmd!(sh, "cargo run -q {manifest} --target-dir {target} -- {elf}").quiet())
}

/// With its `park` skipped, a core waits in mpb's own loop.
fn park_in_flash(sh: &Shell) -> Result<()> {
    let complaint =
        emulate(sh, "flash", "z")?.args(["--skip", "park"]).ignore_status().read_stderr()?;
    ensure!(complaint.contains("core 1 fetched from flash"), "the emulator says: {complaint}");
    Ok(())
}

fn round_trips(sh: &Shell) -> Result<()> {
    let mut table = Table::new(&[
        "opt-level",
        "form",
        "heapless",
        "embassy-sync",
        "mpb",
        "ratio",
        "must",
        "goal",
    ]);
    let mut misses = Vec::new();
    for opt_level in ["z", "3"] {
        let output = emulate(sh, "round_trips", opt_level)?.read()?;
        let cycles = |name: &str| -> Result<f64> {
            let line = output
                .lines()
                .find(|line| line.ends_with(name))
                .with_context(|| format!("no `{name}`"))?;
            let words: Vec<_> = line.split(' ').collect();
            Ok(words[0].parse::<f64>()? / words[3].parse::<f64>()?)
        };
        for (form, must, goal) in LIMITS {
            let (theirs, ours) =
                (cycles(&format!("embassy-sync, {form}"))?, cycles(&format!("mpb, {form}"))?);
            let heapless = if form == "trying" {
                format!("{:.0}", cycles("heapless")?)
            } else {
                String::new()
            };
            let figures = [
                format!("{theirs:.0}"),
                format!("{ours:.0}"),
                format!("{:.2}", ours / theirs),
                must.to_string(),
            ];
            table.push(
                [opt_level.into(), form.into(), heapless]
                    .into_iter()
                    .chain(figures)
                    .chain([goal.into()]),
            );
            misses.extend((ours / theirs > must).then(|| format!("{form} at {opt_level}")));
        }
    }
    print!("{table}");
    ensure!(misses.is_empty(), "too many cycles: {}", misses.join(", "));
    Ok(())
}
