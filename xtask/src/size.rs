//! `cargo xtask size`: the code and RAM that mpb adds to a Cortex-M0's firmware.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use thousands::Separable;
use xshell::Shell;

use crate::machine::Machine;
use crate::table::Table;

const MOST_CODE: u64 = 6 << 10;
const MOST_CODE_WITH_REQUESTS: u64 = 11_000;
const MOST_RAM: u64 = 256;

/// The features of `bench/footprint`. Each of the others changes or extends the first.
const USES: &[(&str, &str)] = &[
    ("messages", "attach, send and receive"),
    ("by-value", "the same, by `attach` with a `Geometry`"),
    ("halves", "attach, and a pair of halves in their place"),
    ("any-source", "and receive from any rank"),
    ("requests", "and requests"),
    ("collectives", "and barrier, broadcast, allreduce"),
    ("active-messages", "and active messages"),
    ("one-sided", "and put, get, flags, counters"),
    ("zero-copy", "and zero copy"),
    ("calls", "and calls on other cores, by interrupt"),
    ("hotplug", "and leave, rejoin, next change"),
    ("channels", "and a typed channel between tasks"),
    ("services", "and that, and a service through `postcard`"),
];

/// Report the code and RAM that each part of mpb takes on thumbv6m at opt-level "z"
#[derive(clap::Args)]
pub struct Args {}

struct Footprint {
    code: u64,
    /// The part of `code` that is `memcpy` and its like, which most firmware has already.
    builtins: u64,
    ram: u64,
    has_formatting: bool,
}

pub fn main(sh: &Shell, _: Args) -> Result<ExitCode> {
    check(sh).map(|()| ExitCode::SUCCESS)
}

/// Prints the table, and fails if the least use has outgrown its budget.
pub fn check(sh: &Shell) -> Result<()> {
    let machine = Machine::named(sh, "cortex-m")?;
    let without_mpb = weigh(sh, &machine, "")?.code;
    let (mut table, mut least) = (
        Table::new(&["use", "code", "of it `memcpy` etc.", "private RAM", "formatting code"]),
        None,
    );
    for (feature, title) in USES {
        let Footprint { code, builtins, ram, has_formatting } = weigh(sh, &machine, feature)?;
        let code = code - without_mpb;
        let formatting = if has_formatting { "some" } else { "none" };
        table.push([
            title.to_string(),
            code.separate_with_commas(),
            builtins.separate_with_commas(),
            ram.to_string(),
            formatting.into(),
        ]);
        if *feature == "requests" {
            let most = MOST_CODE_WITH_REQUESTS;
            ensure!(code <= most, "with requests the code has {code} bytes, which is over {most}");
        }
        least.get_or_insert((code, ram <= MOST_RAM && !has_formatting));
    }
    print!("{table}");
    let (code, is_lean) = least.unwrap_or_default();
    ensure!(code <= MOST_CODE, "the first row's code is over {MOST_CODE} bytes");
    ensure!(is_lean, "the first row has over {MOST_RAM} bytes of private RAM, or formatting code");
    Ok(())
}

/// Code includes constants, and what mpb needs of `core` and of the compiler's routines.
fn weigh(sh: &Shell, machine: &Machine, feature: &str) -> Result<Footprint> {
    machine
        .cargo(sh, "build")?
        .args(["--manifest-path=bench/footprint/Cargo.toml", "--features", feature])
        .run()?;
    let bytes = sh.read_binary_file(machine.product("footprint"))?;
    let elf = object::File::parse(&*bytes).context("cannot read the firmware")?;
    let is_in_flash =
        |kind| matches!(kind, SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::Data);
    let is_builtin = |name: &str| {
        ["__aeabi_", "mem"].iter().any(|it| name.starts_with(it))
            || name.contains("compiler_builtins")
    };
    // By address, as one routine may have several names.
    let builtins: HashMap<_, _> = (elf.symbols())
        .filter(|symbol| symbol.name().is_ok_and(is_builtin))
        .map(|symbol| (symbol.address(), symbol.size()))
        .collect();
    Ok(Footprint {
        code: elf
            .sections()
            .filter(|section| is_in_flash(section.kind()))
            .map(|it| it.size())
            .sum(),
        builtins: builtins.values().sum(),
        ram: elf.symbol_by_name("PRIVATE_RAM").map_or(0, |symbol| symbol.size()),
        has_formatting: elf
            .symbols()
            .any(|symbol| symbol.name().is_ok_and(|name| name.contains("3fmt"))),
    })
}
