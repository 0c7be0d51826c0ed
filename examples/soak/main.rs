//! A rank that passes messages and checks each, until it is killed. `cargo xtask soak` runs it.
//!
//! It prints `pid N` at its start, `received N` for every so many messages, and `failed: WHY`.

mod endpoints;
mod queues;
mod smp;
mod tally;

use std::{env, panic, process};

use anyhow::anyhow;

use self::tally::Tally;

fn main() {
    panic::set_hook(Box::new(|info| println!("failed: {info}")));
    println!("pid {}", process::id());
    let result = match env::args().nth(1).as_deref() {
        Some("endpoints") => endpoints::run(Tally::new()),
        Some("duplex") => queues::between_processes(Tally::new()),
        Some("spsc") => queues::between_threads(Tally::new()),
        Some("smp") => smp::run(Tally::new()),
        _ => Err(anyhow!("usage: soak endpoints|duplex|spsc|smp")),
    };
    _ = result.inspect_err(|error| println!("failed: {error:#}"));
    process::exit(1);
}
