//! How mpb's costs change with the ranks, the requests and the wait.

use anyhow::Result;
use xtask_build::table::Table;

use super::rig::{Figures, Rig};

pub fn table(rig: &Rig) -> Result<Table> {
    let [tail, two, many, pending, blocked, start, peer_start, resident] = rig.race([
        rig.mpb(2, &[], "tail"),
        rig.mpb(2, &[], "sleepers"),
        rig.mpb(48, &[], "sleepers"),
        rig.mpb(2, &[], "pending"),
        rig.mpb(2, &[], "blocked"),
        rig.mpb(48, &[], "nothing"),
        rig.open_mpi(48, "vader", "nothing"),
        rig.mpb(255, &[], "resident"),
    ])?;
    let two_ranks = ("2 ranks", two.median("echo-named,8,2")?);
    let rows = [
        (
            "echo 8 B timed singly, 99th percentile",
            tail.median("echo-p99,8,2")?,
            ("its median", tail.median("echo-p50,8,2")?),
            None,
        ),
        ("echo 8 B, 46 ranks asleep", many.median("echo-named,8,48")?, two_ranks, Some(1.1)),
        ("the same, from any source", many.median("echo-any,8,48")?, two_ranks, Some(1.5)),
        (
            "a step, 4,096 requests pending",
            pending.median("step-with-4096,0,2")?,
            ("1 pending", pending.median("step-with-1,0,2")?),
            None,
        ),
        (
            "CPU time while blocked",
            blocked.median("blocked-cpu,0,2")?,
            ("the wait", 1e9),
            Some(0.01),
        ),
        (
            "start and end 48 ranks",
            start.median(Figures::WHOLE_RUN)?,
            ("Open MPI", peer_start.median(Figures::WHOLE_RUN)?),
            Some(0.1),
        ),
        (
            "MiB resident, ring of 255",
            resident.median("resident-mib,0,255")?,
            ("the limit", 256.0),
            Some(1.0),
        ),
    ];
    let mut table = Table::of_comparisons();
    for (case, ours, yardstick, must) in rows {
        table.compare(case, ours, yardstick, must);
    }
    Ok(table)
}
