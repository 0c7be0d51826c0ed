//! A table that is sharded over the ranks: `cargo xtask run -n 4 shards`.

mod program;

fn main() -> anyhow::Result<()> {
    let mut ep = mpb::hosted::attach()?;
    let total = program::run(&mut ep)?;
    if ep.rank() == mpb::Rank(0) {
        println!("the counters add up to {total}");
    }
    Ok(())
}
