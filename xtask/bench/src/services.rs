//! The services, beside Open MPI's echo and its collectives.

use anyhow::Result;
use xtask_build::table::Table;

use super::rig::Rig;

pub fn table(rig: &Rig) -> Result<Table> {
    let [mpb, peer] =
        rig.race([rig.mpb(2, &[], "services"), rig.open_mpi(2, "vader", "services")])?;
    let (mut table, echo) = (Table::of_comparisons(), peer.median("echo,8,2")?);
    let round_trip = ("Open MPI's round trip", 2.0 * echo);
    table.compare(
        "a short request and its reply",
        mpb.median("request,8,2")?,
        round_trip,
        Some(0.45),
    );
    for (case, way) in [
        ("tagged", "by tag"),
        ("in-place", "in place"),
        ("put", "by put, signal and get"),
        ("async", "by futures"),
        ("shared", "on a shared endpoint"),
    ] {
        let must = matches!(case, "async" | "tagged").then_some(0.6);
        let ours = mpb.median(&format!("{case},8,2"))?;
        table.compare(&format!("echo 8 B {way}"), ours, ("Open MPI's echo", echo), must);
    }
    let targets = [
        "allgather",
        "gatherv",
        "scatterv",
        "allgatherv",
        "all-to-allv",
        "scan",
        "exscan",
        "reduce-scatter",
    ];
    for name in
        ["broadcast", "reduce", "gather", "scatter", "all-to-all"].into_iter().chain(targets)
    {
        let case = format!("{name},8192,2");
        table.compare(
            &format!("{name} 8 KiB"),
            mpb.median(&case)?,
            ("Open MPI", peer.median(&case)?),
            targets.contains(&name).then_some(0.9),
        );
    }
    Ok(table)
}

pub fn tasks(rig: &Rig) -> Result<Table> {
    let [mpb] = rig.race([rig.mpb(2, &[], "tasks")])?;
    let (mut table, call) = (Table::of_comparisons(), mpb.median("call,8,2")?);
    let bare = ("two bare futures' round trip", 2.0 * mpb.median("async,8,2")?);
    table.compare("a call of 8 B and its reply", call, bare, Some(1.5));
    let crowded = mpb.median("crowded call,8,2")?;
    table.compare("the same, while 1,000 tasks wait", crowded, ("with none", call), Some(1.2));
    Ok(table)
}
