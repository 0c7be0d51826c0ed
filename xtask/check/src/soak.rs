//! `cargo xtask soak`: a long run among processes that are stopped, continued and killed at random.

use std::io::{BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use xshell::Shell;
use xtask_build::{progress, project};

/// What the program is told to run, its processes, its share of the messages in percent, and whether it outlives a kill.
const JOBS: [(&str, usize, u64, bool); 4] = [
    ("endpoints", 8, 40, true),
    ("duplex", 4, 30, true),
    ("spsc", 1, 29, false),
    ("smp", 1, 1, false),
];

/// Check messages through endpoints, spsc and smp, while their processes are stopped and killed at random
#[derive(clap::Args)]
pub struct Args {
    /// How many messages to check in all
    #[arg(long, default_value_t = 1_000_000_000)]
    messages: u64,
}

pub fn main(sh: &Shell, Args { messages }: Args) -> Result<ExitCode> {
    let (mpbrun, soak) = (project::build_mpbrun(sh)?, project::build_example(sh, "soak")?);
    for (name, ranks, percent, may_kill) in JOBS {
        let (mut job, start) = (Command::new(&mpbrun), Instant::now());
        job.args(["-n", &ranks.to_string(), "--no-pin", "--restart", "1000000"])
            .arg(&soak)
            .arg(name);
        let [received, stops, kills] = progress::show(&format!("soaking {name}"), || {
            run(job, ranks, messages / 100 * percent, may_kill)
        })?;
        println!(
            "{name}: {received} messages in {:.0?}, with {stops} stops and {kills} kills",
            start.elapsed()
        );
    }
    println!("None was repeated, damaged, out of order or lost without a report.");
    Ok(ExitCode::SUCCESS)
}

/// A short run, for `cargo xtask test`.
pub fn smoke_test(sh: &Shell) -> Result<()> {
    main(sh, Args { messages: 5_000_000 }).map(drop)
}

/// Ends `job` once it has checked so many `messages`. Gives their number, the stops and the kills.
fn run(mut job: Command, ranks: usize, messages: u64, may_kill: bool) -> Result<[u64; 3]> {
    let mut job = job.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(job.stdout.take().expect("it is piped")).lines();
    let (processes, started) = mpsc::channel();
    let tormentor = thread::spawn(move || torment(&started, may_kill));
    let (mut received, mut starts) = (0, 0);
    let mut follow = || {
        while received < messages {
            let line = lines.next().ok_or(anyhow!("the job has ended"))??;
            match line.split_once(' ') {
                // By descriptor, so that no signal can reach another process that is given the same id.
                Some(("pid", pid)) => {
                    let open = |pid| pidfd_open(pid, PidfdFlags::empty()).ok();
                    Pid::from_raw(pid.parse()?).and_then(open).map(|it| processes.send(it));
                    starts += 1;
                }
                Some(("received", count)) => received += count.parse::<u64>()?,
                _ => {
                    return Err(anyhow!(
                        "{line} {}",
                        lines.next().transpose()?.unwrap_or_default()
                    ));
                }
            }
        }
        Ok(())
    };
    let result = follow();
    drop(processes);
    let [stops, kills] = tormentor.join().expect("it does not panic");
    kill_process(Pid::from_child(&job), Signal::TERM)?;
    lines.for_each(drop);
    job.wait()?;
    result?;
    ensure!(starts <= ranks as u64 + kills, "a process has crashed");
    Ok([received, stops, kills])
}

/// Stops or kills one process after another until the job ends. Gives how often it has done each.
fn torment(started: &Receiver<OwnedFd>, may_kill: bool) -> [u64; 2] {
    let (mut processes, mut stops, mut kills) = (Vec::new(), 0, 0);
    let nap = |most| thread::sleep(Duration::from_micros(fastrand::u64(..most)));
    loop {
        match started.try_recv() {
            Ok(process) => processes.push(process),
            Err(TryRecvError::Empty) => nap(10_000),
            Err(TryRecvError::Disconnected) => return [stops, kills],
        }
        let Some(index) = fastrand::choice(0..processes.len()) else { continue };
        if may_kill && fastrand::u8(..10) == 0 {
            kills +=
                u64::from(pidfd_send_signal(processes.swap_remove(index), Signal::KILL).is_ok());
        } else if pidfd_send_signal(&processes[index], Signal::STOP).is_ok() {
            nap(3_000);
            stops += u64::from(pidfd_send_signal(&processes[index], Signal::CONT).is_ok());
        }
    }
}
