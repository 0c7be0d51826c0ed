//! The ring as processes: `cargo xtask run -n 4 ring [LAPS]`.

mod program;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let laps = std::env::args().nth(1).map_or(Ok(1000), |laps| laps.parse());
    let laps = laps.map_err(|_| "usage: ring [LAPS]")?;
    let mut ep = mpb::hosted::attach()?;
    if let Some(hops) = program::run(&mut ep, laps)? {
        println!("the token made {hops} hops: {laps} laps of {} ranks", ep.ranks());
    }
    Ok(())
}
