//! How the collectives and the stencil scale on a modelled SCC: `cargo xtask run scaling [FILE.svg]`.

#[path = "../stencil/plate.rs"]
mod plate;
mod plot;
mod programs;
#[path = "../stencil/program.rs"]
#[expect(dead_code, reason = "it is always charged here")]
mod stencil;

use std::path::PathBuf;

const RANKS: [usize; 9] = [2, 3, 4, 8, 12, 16, 24, 32, 48];

fn main() -> anyhow::Result<()> {
    let path: PathBuf = std::env::args_os().nth(1).unwrap_or("scaling.svg".into()).into();
    println!("Modelled time of one call or step on the SCC, in microseconds\n");
    println!("{:22}{}", "ranks", RANKS.map(|ranks| format!("{ranks:8}")).concat());
    let mut curves = Vec::new();
    for (name, program) in programs::ALL {
        let micros = RANKS.map(|ranks| programs::time(ranks, *program).as_secs_f64() * 1e6);
        println!("{name:22}{}", micros.map(|micros| format!("{micros:8.1}")).concat());
        curves.push((*name, RANKS.into_iter().zip(micros).collect()));
    }
    plot::draw(&path, &curves)?;
    println!("\nThe plot is in {}", path.display());
    Ok(())
}
