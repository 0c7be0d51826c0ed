//! The commands that test or count something.

mod api;
mod instructions;
mod manual;
mod mutate;
mod rp2040;
mod size;
mod soak;
mod test;

use std::process::ExitCode;

use clap::Parser;
use xtask_build::project;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Api(api::Args),
    Instructions(instructions::Args),
    Mutate(mutate::Args),
    Rp2040(rp2040::Args),
    Size(size::Args),
    Soak(soak::Args),
    Test(test::Args),
}

fn main() -> ExitCode {
    project::run(|sh| match Command::parse() {
        Command::Api(args) => api::main(sh, args),
        Command::Instructions(args) => instructions::main(sh, args),
        Command::Mutate(args) => mutate::main(sh, args),
        Command::Rp2040(args) => rp2040::main(sh, args),
        Command::Size(args) => size::main(sh, args),
        Command::Soak(args) => soak::main(sh, args),
        Command::Test(args) => test::main(sh, args),
    })
}
