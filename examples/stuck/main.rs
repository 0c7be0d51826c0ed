//! A program with two mistakes, for the manual to find: `cargo xtask run -n 4 --stats stuck [slow]`.

use std::thread::sleep;
use std::time::Duration;

use mpb::{Lane, Rank, Sum, Tag};

fn main() -> anyhow::Result<()> {
    let mut ep = mpb::hosted::attach()?;
    if std::env::args().nth(1).is_some_and(|it| it == "slow") {
        for _ in 0..50 {
            let millis = if ep.rank() == Rank(2) { 3 } else { 1 };
            ep.span("work", |_| sleep(Duration::from_millis(millis)));
            ep.allreduce_value(1u32, Sum)?;
        }
        return Ok(());
    }
    match ep.rank() {
        Rank(0) => ep.send(Rank(1).on(Lane(1)), Tag(7), &42u64)?,
        Rank(1) => _ = ep.recv(Rank(0), &mut 0u64)?,
        _ => {}
    }
    Ok(ep.barrier()?)
}
