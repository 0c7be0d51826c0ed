//! Hotplug as processes: `cargo xtask run -n 4 hotplug`.

mod program;

use std::thread::sleep;
use std::time::Duration;

const REST: Duration = Duration::from_millis(2);

fn main() -> anyhow::Result<()> {
    sleep(REST * (std::process::id() % 16));
    let mut ep = mpb::hosted::join()?;
    let workers = ep.ranks() - 1;
    if let Some(program::Account { done, dealt_again }) =
        program::run(&mut ep, workers, || sleep(REST))?
    {
        println!(
            "{workers} workers did {done} jobs; {dealt_again} were dealt again after a return"
        );
    }
    Ok(())
}
