//! The rows of `bench/targets.csv`: mpb in both geometries, Open MPI and the hardware.

use anyhow::Result;
use serde::Deserialize;
use xshell::cmd;
use xtask_build::table::{Table, figure, ratio};

use super::plot;
use super::rig::{Figures, Rig};

const SCC: &[&str] = &["--geometry", "scc"];

/// The most that mpb's time over Open MPI's may be, and where it is heading.
#[derive(Deserialize)]
struct Target {
    pattern: String,
    bytes: usize,
    ranks: usize,
    must: f64,
    goal: f64,
    scc: Option<f64>,
}

impl Target {
    fn case(&self) -> String {
        format!("{},{},{}", self.pattern, self.bytes, self.ranks)
    }
}

pub fn pair(rig: &Rig) -> Result<Table> {
    let dir = &rig.dir;
    let [mpb, scc, peer, floor] = rig.race([
        rig.mpb(2, &[], ""),
        rig.mpb(2, SCC, ""),
        rig.open_mpi(2, "vader", ""),
        cmd!(rig.sh, "{dir}/floor"),
    ])?;
    let targets = targets(rig, 2)?;
    if let Some(path) = &rig.plot {
        let echoes = targets.iter().filter(|target| target.pattern == "echo");
        let curve = |figures: &Figures| -> Result<Vec<_>> {
            echoes.clone().map(|echo| Ok((echo.bytes, figures.median(&echo.case())?))).collect()
        };
        let curves = [
            ("mpb", curve(&mpb)?),
            ("mpb, scc geometry", curve(&scc)?),
            ("Open MPI", curve(&peer)?),
        ];
        plot::draw(path, &curves)?;
    }
    table(&targets, [mpb, scc, peer], &floor)
}

pub fn crowd(rig: &Rig) -> Result<Table> {
    let figures = rig.race([
        rig.mpb(48, &[], "crowd"),
        rig.mpb(48, SCC, "crowd"),
        rig.open_mpi(48, "vader", "crowd"),
    ])?;
    table(&targets(rig, 48)?, figures, &Figures::default())
}

fn targets(rig: &Rig, ranks: usize) -> Result<Vec<Target>> {
    let mut reader = csv::Reader::from_path(rig.sh.current_dir().join("bench/targets.csv"))?;
    let targets = reader.deserialize().collect::<Result<Vec<Target>, _>>()?;
    Ok(targets.into_iter().filter(|target| target.ranks == ranks).collect())
}

fn table(targets: &[Target], [mpb, scc, peer]: [Figures; 3], floor: &Figures) -> Result<Table> {
    let mut table = Table::new(&[
        "case", "hardware", "Open MPI", "mpb", "ratio", "must", "goal", "scc", "ratio", "must",
    ]);
    for target in targets {
        let Target { pattern, bytes, ranks, must, goal, .. } = target;
        let case = target.case();
        let (mpb, scc, peer) = (mpb.median(&case)?, scc.median(&case)?, peer.median(&case)?);
        let hardware = match (pattern.as_str(), bytes) {
            ("echo", ..=32) => floor.median("floor-own-line,0,2").ok(),
            ("echo", _) => floor.median(&format!("one-copy,{bytes},2")).ok(),
            _ => None,
        };
        let size = if *bytes > 0 { format!(" {}", plot::size(*bytes)) } else { String::new() };
        let crowd = if *ranks > 2 { format!(", {ranks} ranks") } else { String::new() };
        let cells = [format!("{pattern}{size}{crowd}"), hardware.map(figure).unwrap_or_default()];
        table.push(
            (cells.into_iter().chain([figure(peer), figure(mpb)]))
                .chain(ratio(mpb / peer, Some(*must)))
                .chain([format!("{goal:.2}"), figure(scc)])
                .chain(ratio(scc / peer, target.scc)),
        );
    }
    Ok(table)
}
