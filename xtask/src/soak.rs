//! `cargo xtask soak`: a long run among processes that are stopped and continued at random.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use xshell::Shell;

use crate::project;

/// Send checksummed messages among 8 processes while stopping and continuing them at random
#[derive(clap::Args)]
pub struct Args {
    /// How many messages to send in all
    #[arg(long, default_value_t = 100_000_000)]
    messages: u64,
}

pub fn main(sh: &Shell, Args { messages }: Args) -> Result<ExitCode> {
    let (mpbrun, soak) = (project::build_mpbrun(sh)?, project::build_example(sh, "soak")?);
    let timeout = (60 + messages / 20_000).to_string();
    let mut job = Command::new(mpbrun)
        .args(["-n", "8", "--timeout", &timeout])
        .arg(soak)
        .arg(messages.to_string())
        .stdout(Stdio::piped())
        .spawn()?;
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left")?;
    let bar = ProgressBar::new(messages).with_style(style);
    let (ranks, started) = mpsc::channel();
    let tormentor = thread::spawn(move || torment(&started));
    let mut received = 0;
    for line in BufReader::new(job.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        let (what, number) = line.split_once(' ').context("not a report")?;
        match (what, number.parse::<u64>()?) {
            // By descriptor, so that no signal can reach another process that is given the same id.
            ("pid", pid) => {
                let open = |pid| pidfd_open(pid, PidfdFlags::empty()).ok();
                Pid::from_raw(pid as i32).and_then(open).map(|rank| ranks.send(rank));
            }
            ("sent", count) => bar.set_position(count),
            (_, count) => received = count,
        }
    }
    drop(ranks);
    let stops = tormentor.join().expect("it does not panic");
    bar.finish_and_clear();
    ensure!(job.wait()?.success() && received >= messages, "the soak failed");
    println!(
        "{received} messages in {:.0?}, with {stops} stops: none lost, repeated, damaged or out of order",
        bar.elapsed()
    );
    Ok(ExitCode::SUCCESS)
}

/// A short run, for `cargo xtask test`.
pub fn smoke_test(sh: &Shell) -> Result<()> {
    main(sh, Args { messages: 1_000_000 }).map(drop)
}

/// Stops one rank after another until the job ends. Returns how often.
fn torment(started: &Receiver<OwnedFd>) -> u64 {
    let (mut ranks, mut stops) = (Vec::new(), 0);
    let nap = |most| thread::sleep(Duration::from_micros(fastrand::u64(..most)));
    loop {
        match started.try_recv() {
            Ok(rank) => ranks.push(rank),
            Err(TryRecvError::Empty) => nap(10_000),
            Err(TryRecvError::Disconnected) => return stops,
        }
        // A signal fails only once the rank has ended.
        if let Some(rank) = fastrand::choice(&ranks)
            && pidfd_send_signal(rank, Signal::STOP).is_ok()
        {
            nap(3_000);
            stops += u64::from(pidfd_send_signal(rank, Signal::CONT).is_ok());
        }
    }
}
