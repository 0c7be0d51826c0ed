//! Two guests as two nodes of one job, joined by a serial line.

use anyhow::{Result, ensure};
use xshell::Shell;

use super::guest::{Guest, path_option};
use super::image::Image;
use crate::tally::Tally;

pub fn run(sh: &Shell, tally: &mut Tally) -> Result<()> {
    let (image, dir) = (Image::build(sh, "x86_64", "serial_link")?, sh.create_temp_dir()?);
    let wire = path_option(&dir.path().join("wire"));
    // QEMU reads a pipe named X from X.in, and writes it to X.out.
    let [there, back] = ["0.out", "0.in"].map(|end| dir.path().join(format!("wire{end}")));
    for (fifo, other_end) in [(there, "wire1.in"), (back, "wire1.out")] {
        rustix::fs::mkfifoat(
            rustix::fs::CWD,
            &fifo,
            rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR,
        )?;
        sh.hard_link(fifo, dir.path().join(other_end))?;
    }
    let boot = |rank| {
        let args =
            ["-chardev", &format!("pipe,id=wire,path={wire}{rank}"), "-serial", "chardev:wire"];
        Guest::boot(&image, 1, &format!("rank={rank}"), &args.map(String::from))
    };
    let (first, second) = (boot(0)?, boot(1)?);
    let ring = first.finish().and_then(|lines| {
        ensure!(lines.iter().any(|line| line.text.ends_with(" hops")), "the token never came back");
        second.finish().map(drop)
    });
    tally.record("the ring between two guests", ring);
    Ok(())
}
