//! The launcher behind `mpbrun`, for any command that starts a program as the ranks of a job.
//!
//! A launcher is two processes. The one that the user started is the *guard*. It starts itself again
//! as the *supervisor*, which starts the ranks, passes on their output and sees them end. Whichever
//! of the two is killed, the other ends every process of the job.

mod guard;
mod launch;
mod lines;
mod memory;
mod orphans;
mod output;
mod ranks;
mod recording;
mod status;
mod supervisor;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};

pub use launch::{Launch, Simulator};
pub use recording::Recording;

/// The whole of a launcher's `main`: parses the command line, runs the job that `describe` makes of
/// it, and returns the status to exit with.
///
/// The program is started a second time, so `main` must do nothing before this call.
pub fn main<A: clap::Parser>(describe: impl FnOnce(A) -> anyhow::Result<Launch>) -> ExitCode {
    let name = A::command().get_name().to_owned();
    let complain = |status, complaint: String| {
        let _ = writeln!(io::stderr(), "{name}: {complaint}");
        status
    };
    let arguments = match A::try_parse() {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => return complain(status::USAGE, one_line(&error)).into(),
    };
    let outcome = match guard::of_this_process() {
        None => guard::run(&name),
        Some(guard) => match describe(arguments) {
            Ok(launch) => supervisor::run(&name, &launch, guard),
            Err(error) => Ok(complain(
                status::USAGE,
                error.downcast_ref().map_or_else(|| format!("{error:#}"), one_line),
            )),
        },
    };
    outcome.unwrap_or_else(|error| complain(status::FAILURE, format!("{error:#}"))).into()
}

/// Parses a timeout on a command line.
pub fn seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds: f64 = text.parse().context("expected a number of seconds")?;
    ensure!(seconds > 0.0, "must be above zero");
    Ok(Duration::try_from_secs_f64(seconds)?)
}

/// The first paragraph of clap's message, which holds the cause.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    cause.map(str::trim).chain(["(see --help)"]).collect::<Vec<_>>().join(" ")
}
