//! The commands that build or run something.

use std::process::ExitCode;

use clap::Parser;
use xtask_build::{c, project, qemu, rcce, run};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    C(c::Args),
    Qemu(qemu::Args),
    Rcce(rcce::Args),
    Run(run::Args),
}

fn main() -> ExitCode {
    project::run(|sh| match Command::parse() {
        Command::C(args) => c::main(sh, args),
        Command::Qemu(args) => qemu::main(sh, args),
        Command::Rcce(args) => rcce::main(sh, args),
        Command::Run(args) => run::main(sh, args),
    })
}
