//! What tracing costs.

use anyhow::Result;
use xshell::cmd;
use xtask_build::project;
use xtask_build::table::Table;

use super::rig::{Figures, Rig};

pub fn table(rig: &Rig) -> Result<Table> {
    let (bench, mpbrun) = (project::build_example_with(rig.sh, "bench", &["trace"])?, &rig.mpbrun);
    let echo =
        |flags: &[&str]| cmd!(rig.sh, "{mpbrun} -n 2 {flags...} {bench} small").ignore_stderr();
    let export = |events: &str| cmd!(rig.sh, "{bench} export {events}");
    let [plain, off, counted, traced, few, many] = rig.race([
        rig.mpb(2, &[], "small"),
        echo(&[]),
        echo(&["--stats"]),
        echo(&["--trace", "/dev/null"]),
        export("100000"),
        export("1000000"),
    ])?;
    let (mut table, echo) =
        (Table::of_comparisons(), |figures: &Figures| figures.median("echo,8,2"));
    let yardstick = ("without the feature", echo(&plain)?);
    table.compare("echo 8 B, with the feature and no flag", echo(&off)?, yardstick, None);
    table.compare("with `--stats`", echo(&counted)?, yardstick, None);
    table.compare("with `--trace`", echo(&traced)?, yardstick, Some(1.5));
    let tenth = ("a tenth of them", few.median("export")?);
    table.compare("writing 1,000,000 events", many.median("export")?, tenth, Some(10.0));
    Ok(table)
}
