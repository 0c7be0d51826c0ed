//! Runs a step of `cargo xtask test` on the CPU time that the other steps leave.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xtask_build::tally::Tally;

/// A step in another xtask, whose output is held back so that it is printed in one piece.
pub struct Background {
    name: &'static str,
    /// Gives the output, the time taken and the result.
    watcher: JoinHandle<(Vec<u8>, Duration, Result<()>)>,
}

impl Background {
    pub fn start(name: &'static str) -> Background {
        let watcher = thread::spawn(move || {
            let (start, mut output) = (Instant::now(), Vec::new());
            let result = run(name, &mut output);
            (output, start.elapsed(), result)
        });
        Background { name, watcher }
    }

    pub fn has_ended(&self) -> bool {
        self.watcher.is_finished()
    }

    /// Waits for the step, prints its output and records its result.
    pub fn finish(self, tally: &mut Tally) {
        println!("== {}", self.name);
        let (output, time, result) = self.watcher.join().expect("it does not panic");
        print!("{}", String::from_utf8_lossy(&output));
        tally.record(&format!("{} ({} s in the background)", self.name, time.as_secs()), result);
    }
}

fn run(name: &str, output: &mut Vec<u8>) -> Result<()> {
    let (mut reader, writer) = io::pipe()?;
    let mut xtask = Command::new("nice")
        .args(["-n", "19"])
        .arg(std::env::current_exe()?)
        .args(["test", "--background-step", name])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    reader.read_to_end(output)?;
    let status = xtask.wait()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
