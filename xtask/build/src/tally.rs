//! Counts tests, prints one line for each, and ends with `N passed, N failed`.

use std::fmt::Display;
use std::process::ExitCode;

use anyhow::{Result, ensure};

/// The results so far.
#[derive(Default)]
pub struct Tally {
    passed: usize,
    failed: Vec<String>,
    is_terse: bool,
}

impl Tally {
    /// A tally that prints only failures, for the inside of one step of a larger test.
    pub fn terse() -> Tally {
        Tally { is_terse: true, ..Tally::default() }
    }

    /// Prints something that is not a result.
    pub fn remark(&self, remark: impl Display) {
        if !self.is_terse {
            println!("        {remark}");
        }
    }

    /// Prints and counts the result of one test.
    pub fn record(&mut self, name: &str, result: Result<()>) {
        match result {
            Ok(()) => {
                if !self.is_terse {
                    println!("ok      {name}");
                }
                self.passed += 1;
            }
            Err(error) => {
                println!("FAILED  {name}: {error:#}");
                self.failed.push(name.into());
            }
        }
    }

    /// Ends a [terse](Self::terse) tally of `what`.
    pub fn into_result(self, what: &str) -> Result<()> {
        ensure!(self.failed.is_empty(), "{what}: {}", self.failed.join(", "));
        ensure!(self.passed > 0, "{what}: nothing was tested");
        println!("        {what}: {} ok", self.passed);
        Ok(())
    }

    /// Prints the totals. A run in which nothing was tested is a failure.
    pub fn finish(self) -> ExitCode {
        if !self.failed.is_empty() {
            println!("failed: {}", self.failed.join(", "));
        }
        println!("{} passed, {} failed", self.passed, self.failed.len());
        if self.failed.is_empty() && self.passed > 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}
