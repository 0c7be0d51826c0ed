//! `cargo xtask size`: the code and RAM that mpb adds to a Cortex-M0's firmware.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use thousands::Separable;
use xshell::Shell;
use xtask_build::machine::Machine;
use xtask_build::table::Table;

const MOST_RAM: u64 = 448;

/// The features of `bench/footprint`, and the most code that each may take.
const USES: &[(&str, &str, u64)] = &[
    ("spsc", "`spsc`, with the `try_` forms", 600),
    ("duplex", "between two images: both ways, with restarts and sleeping", 1980),
    ("smp", "`smp`: online, interrupt, call and kick", 2900),
    ("messages", "attach, send and receive", 4999),
    ("by-value", "the same, by `attach` with a `Geometry`", 8056),
    ("halves", "attach, and a pair of halves in their place", 7142),
    ("any-source", "and receive from any rank", 7186),
    ("requests", "and requests", 10_838),
    ("collectives", "and barrier, broadcast, allreduce", 21_538),
    ("active-messages", "and active messages", 13_226),
    ("one-sided", "and put, get, flags, counters", 8664),
    ("zero-copy", "and zero copy", 9086),
    ("calls", "and calls on other cores, by interrupt", 7999),
    ("hotplug", "and leave, rejoin, next change", 6984),
    ("channels", "and a typed channel between tasks", 31_434),
    ("services", "and that, and a service through `postcard`", 37_742),
];

/// Report the code and RAM that each part of mpb takes on thumbv6m at opt-level "z"
#[derive(clap::Args, Default)]
pub struct Args {
    /// Weigh only the firmware with this feature, which then stays in the target folder
    #[arg(long, value_parser = USES.iter().map(|it| it.0).collect::<Vec<_>>())]
    only: Option<String>,
}

struct Footprint {
    code: u64,
    /// The part of `code` that is `memcpy` and its like, which most firmware has already.
    builtins: u64,
    ram: u64,
    has_formatting: bool,
}

pub fn main(sh: &Shell, args: Args) -> Result<ExitCode> {
    run(sh, &args).map(|()| ExitCode::SUCCESS)
}

/// Prints the table, and fails if a use has outgrown its budget.
pub fn check(sh: &Shell) -> Result<()> {
    run(sh, &Args::default())
}

fn run(sh: &Shell, args: &Args) -> Result<()> {
    let machine = Machine::named(sh, "cortex-m")?;
    let without_mpb = weigh(sh, &machine, "")?.code;
    let (mut table, mut excesses) = (
        Table::new(&[
            "use",
            "code",
            "limit",
            "of it `memcpy` etc.",
            "private RAM",
            "formatting code",
        ]),
        Vec::new(),
    );
    for &(feature, title, limit) in
        USES.iter().filter(|it| args.only.as_ref().is_none_or(|only| only == it.0))
    {
        let Footprint { code, builtins, ram, has_formatting } = weigh(sh, &machine, feature)?;
        let code = code - without_mpb;
        let formatting = if has_formatting { "some" } else { "none" };
        table.push([
            title.to_string(),
            code.separate_with_commas(),
            limit.separate_with_commas(),
            builtins.separate_with_commas(),
            ram.to_string(),
            formatting.into(),
        ]);
        if code > limit || ram > MOST_RAM || has_formatting {
            excesses.push(format!("{feature} ({limit})"));
        }
    }
    print!("{table}");
    let excesses = excesses.join(", ");
    ensure!(excesses.is_empty(), "too much code or RAM, or formatting code: {excesses}");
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
