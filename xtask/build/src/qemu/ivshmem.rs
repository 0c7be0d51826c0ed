//! A process and two guests as one job, over `ivshmem-plain`. One of the guests is restarted.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use xshell::Shell;

use super::guest::{Guest, path_option};
use super::image::Image;
use crate::project;
use crate::tally::Tally;

pub fn run(sh: &Shell, tally: &mut Tally) -> Result<()> {
    let (image, host) =
        (Image::build(sh, "x86_64", "ivshmem")?, project::build_example(sh, "ivshmem")?);
    let file = tempfile::NamedTempFile::new()?;
    file.as_file().set_len(1 << 20)?;
    let path = path_option(file.path());
    let backend = format!("memory-backend-file,id=mpbs,share=on,size=1M,mem-path={path}");
    // With room for only one CPU, QEMU leaves out the guest's fences.
    let args = ["-smp", "1,maxcpus=2", "-object", &backend, "-device", "ivshmem-plain,memdev=mpbs"];
    let boot = |rank| Guest::boot(&image, 1, &format!("rank={rank}"), &args.map(String::from));

    let (first, mut second) = (boot(1)?, boot(2)?);
    // Every call of the host has a deadline.
    let mut host = Command::new(host).arg(file.path()).stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(host.stdout.take().expect("it is piped")).lines() {
        if let Some(test) = line?.strip_prefix("passed ") {
            tally.record(test, Ok(()));
        } else {
            drop(second);
            second = boot(2)?;
        }
    }
    let status = host.wait()?;
    tally.record("the guests power off", first.finish().and(second.finish()).map(drop));
    ensure!(status.success(), "the host ended with {status}");
    Ok(())
}
