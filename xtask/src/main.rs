//! `cargo xtask`: everything that takes more than one `cargo` command. One module per command.

mod api;
mod background;
mod bench;
mod c;
mod instructions;
mod machine;
mod manual;
mod mutate;
mod new;
mod nodes;
mod outside;
mod project;
mod qemu;
mod rcce;
mod rp2040;
mod run;
mod size;
mod soak;
mod table;
mod tally;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use runner::{progress, setup};

/// Builds, boots, tests and measures mpb, installing what it needs on the way.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Api(api::Args),
    Bench(bench::Args),
    C(c::Args),
    Instructions(instructions::Args),
    Mutate(mutate::Args),
    New(new::Args),
    Qemu(qemu::Args),
    Rcce(rcce::Args),
    Rp2040(rp2040::Args),
    Run(run::Args),
    Size(size::Args),
    Soak(soak::Args),
    Test(test::Args),
}

fn dispatch(command: Command) -> Result<ExitCode> {
    let sh = project::shell()?;
    match command {
        Command::Api(args) => api::main(&sh, args),
        Command::Bench(args) => bench::main(&sh, args),
        Command::C(args) => c::main(&sh, args),
        Command::Instructions(args) => instructions::main(&sh, args),
        Command::Mutate(args) => mutate::main(&sh, args),
        Command::New(args) => new::main(&sh, args),
        Command::Qemu(args) => qemu::main(&sh, args),
        Command::Rcce(args) => rcce::main(&sh, args),
        Command::Rp2040(args) => rp2040::main(&sh, args),
        Command::Run(args) => run::main(&sh, args),
        Command::Size(args) => size::main(&sh, args),
        Command::Soak(args) => soak::main(&sh, args),
        Command::Test(args) => test::main(&sh, args),
    }
}

fn main() -> ExitCode {
    dispatch(Command::parse()).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}
