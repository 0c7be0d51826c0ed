//! The process that the user started. It stands by in case the supervisor is killed.

use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{self, Command};
use std::{env, fs};

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::orphans::Orphans;

/// Holds the guard's process id in the supervisor's environment.
pub const VARIABLE: &str = "MPBRUN_GUARD";

/// The signals that both processes act on.
pub fn signals() -> anyhow::Result<Signals> {
    let ignored = ignored_signals().context("cannot tell which signals are ignored")?;
    // Without a handler, one that is ignored, as under `nohup`, stays so in every process of the job.
    let heeded = [SIGHUP, SIGQUIT].into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
    Ok(Signals::new([SIGCHLD, SIGINT, SIGTERM].into_iter().chain(heeded))?)
}

/// A bit for each, from signal 1 on.
fn ignored_signals() -> anyhow::Result<u128> {
    // The name of the process, which is in there too, need not be UTF-8.
    let status = String::from_utf8_lossy(&fs::read("/proc/self/status")?).into_owned();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    Ok(u128::from_str_radix(mask.unwrap_or_default().trim(), 16)?)
}

/// Runs the supervisor and returns its status.
pub fn run(name: &str) -> anyhow::Result<u8> {
    let mut signals = signals()?;
    let orphans = Orphans::adopt()?;
    let mut supervisor = Command::new(env::current_exe()?)
        .arg0(name)
        .args(env::args_os().skip(1))
        .env(VARIABLE, process::id().to_string())
        .spawn()
        .context("cannot start the supervisor")?;

    let mut interruption = None;
    let status = loop {
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
            interruption = Some(signal);
            let signal = Signal::from_named_raw(signal).unwrap_or(Signal::TERM);
            kill_process(Pid::from_child(&supervisor), signal)?;
        }
        if let Some(status) = supervisor.try_wait()? {
            break status;
        }
    };
    drop(orphans);
    if let Some(signal) = interruption {
        // A shell stops its script only if the command died of the signal.
        emulate_default_handler(signal)?;
    }
    match status.code() {
        Some(code) => Ok(code as u8),
        None => bail!("the supervisor was killed by signal {}", status.signal().unwrap_or(0)),
    }
}

/// The guard, as its supervisor knows it.
pub struct Guard(u32);

/// Is `None` in the guard itself.
pub fn of_this_process() -> Option<Guard> {
    env::var(VARIABLE).ok()?.parse().ok().map(Guard)
}

impl Guard {
    /// Has the guard's death come to this process as SIGTERM.
    pub fn follow(&self) -> anyhow::Result<()> {
        set_parent_process_death_signal(Some(Signal::TERM))?;
        if parent_id() != self.0 {
            bail!("the process named by {VARIABLE} is gone");
        }
        Ok(())
    }
}
