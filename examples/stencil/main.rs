//! The stencil as processes: `cargo xtask run -n 4 stencil [STEPS]`.

mod plate;
mod program;

use mpb::zerocopy::FromZeros;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let steps = std::env::args().nth(1).map_or(Ok(200), |steps| steps.parse());
    let steps = steps.map_err(|_| "usage: stencil [STEPS]")?;
    let mut ep = mpb::hosted::attach()?;
    if let Some(checksum) = program::run(&mut ep, steps, &mut program::Bands::new_zeroed())? {
        println!("checksum {checksum:016x}");
    }
    Ok(())
}
