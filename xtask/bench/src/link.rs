//! An echo between two nodes on loopback, and what an idle link costs within a node.

use anyhow::Result;
use xtask_build::nodes::Nodes;
use xtask_build::project;
use xtask_build::table::Table;

use super::plot;
use super::rig::{PINNED, Rig};

pub fn table(rig: &Rig) -> Result<Table> {
    let (nodes, bench) =
        (Nodes::on_loopback(rig.sh)?, project::build_example_with(rig.sh, "bench", &["link"])?);
    let [linked, peer, beside_link, without] = rig.race([
        nodes.start(rig.sh, 1, PINNED).arg(&bench).arg("echo"),
        rig.open_mpi(2, "tcp", "echo"),
        nodes.start(rig.sh, 2, "none").arg(&bench).arg("sleepers"),
        rig.mpb(4, &[], "sleepers"),
    ])?;
    let mut table = Table::of_comparisons();
    for (bytes, must) in
        [(8, Some(1.0)), (4 << 10, Some(1.0)), (64 << 10, Some(1.6)), (1 << 20, Some(2.3))]
    {
        let (case, title) =
            (format!("echo,{bytes},2"), format!("echo {} between nodes", plot::size(bytes)));
        table.compare(
            &title,
            linked.median(&case)?,
            ("Open MPI over TCP", peer.median(&case)?),
            must,
        );
    }
    let local = "echo-named,8,4";
    let yardstick = ("built without it", without.median(local)?);
    table.compare("echo 8 B beside an idle link", beside_link.median(local)?, yardstick, Some(1.1));
    Ok(table)
}
