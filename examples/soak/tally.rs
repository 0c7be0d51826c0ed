//! Counts a rank's messages, and fails if they stop coming.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub struct Tally {
    count: u32,
    last_report: Instant,
}

impl Tally {
    pub fn new() -> Tally {
        Tally { count: 0, last_report: Instant::now() }
    }

    pub fn add(&mut self) {
        self.count += 1;
        if self.count == 10_000 {
            println!("received {}", self.count);
            *self = Tally::new();
        }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.last_report.elapsed() < Duration::from_secs(60), "it is stuck");
        Ok(())
    }
}
