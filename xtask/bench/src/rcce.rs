//! An echo through the C library.

use anyhow::Result;
use xtask_build::rcce::Installation;
use xtask_build::table::Table;

use super::plot;
use super::rig::Rig;

pub fn table(rig: &Rig) -> Result<Table> {
    let installation = Installation::for_trial(rig.sh)?;
    let program = installation.compile("cc -O2", "bench/rcce_bench.c", "rcce_bench")?;
    let [rcce, mpb, peer] = rig.race([
        installation.rccerun(2).arg(program),
        rig.mpb(2, &[], "echo"),
        rig.open_mpi(2, "vader", "echo"),
    ])?;
    let mut table = Table::of_comparisons();
    for bytes in [8, 64 << 10, 1 << 20, 4 << 20] {
        let case = format!("echo,{bytes},2");
        let (name, yardstick, must) =
            if bytes == 8 { ("Open MPI", &peer, 0.8) } else { ("mpb", &mpb, 1.15) };
        let title = format!("RCCE echo {}", plot::size(bytes));
        table.compare(&title, rcce.median(&case)?, (name, yardstick.median(&case)?), Some(must));
    }
    Ok(table)
}
