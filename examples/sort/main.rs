//! A parallel sample sort: `cargo xtask run -n 4 sort`.

mod program;

fn main() -> anyhow::Result<()> {
    let mut ep = mpb::hosted::attach()?;
    let keys = program::run(&mut ep, &mut [0; program::WORDS])?;
    if ep.rank() == mpb::Rank(0) {
        println!("{keys} keys are in order");
    }
    Ok(())
}
