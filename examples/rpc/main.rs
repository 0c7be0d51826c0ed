//! Calls between tasks, as processes: `cargo xtask run -n 4 rpc`.

mod program;

use mpb::{Lane, Rank};
use program::{CALLS, TABLE, TASKS};

fn main() -> anyhow::Result<()> {
    let mut ep = mpb::hosted::attach()?;
    let mut storage = <mpb::storage!(TABLE, ranks = 255, tasks = TASKS)>::new();
    let router = ep.take_router(Lane(0), TABLE, &mut storage)?;
    pollster::block_on(program::run(&mut ep, &router))?;
    if ep.rank() == Rank(0) {
        println!("each of {} ranks got {CALLS} right replies, and one timeout", ep.ranks());
    }
    Ok(())
}
