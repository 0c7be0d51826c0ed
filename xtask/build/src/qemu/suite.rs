//! Follows the test kernel through its tests.
//!
//! Core 0 logs `test NAME` before each test, and `passed` or `skipped` once every core has finished
//! it. An error from any core, or too long a wait, fails that test and ends the run.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::dumps::Dumps;
use super::guest::{Event, GRACE, Guest};
use super::log::Line;

/// Once one core says that it is stuck, the others have this long to say so too.
pub const LAST_WORDS: Duration = Duration::from_secs(1);

/// What happens in a run.
pub enum Report {
    /// A core logged something other than the above.
    Remark(Line),
    /// A test's name, and why it was not run.
    Skipped(String, String),
    Result(String, Result<()>),
}

/// Follows `guest` to its end, giving each test `timeout`. If it was booted with `trace=on`, the
/// timeline goes to `trace`, however it ends.
pub fn follow(
    mut guest: Guest,
    timeout: Duration,
    trace: Option<&Path>,
    mut report: impl FnMut(Report),
) {
    let mut dumps = Dumps::default();
    watch(&mut guest, timeout, &mut dumps, &mut report);
    if let Some(Err(error)) = trace.map(|path| dumps.write_timeline(&guest, path)) {
        report(Report::Result("the timeline".into(), Err(error)));
    }
}

fn watch(guest: &mut Guest, timeout: Duration, dumps: &mut Dumps, report: &mut impl FnMut(Report)) {
    let mut test = String::from("boot");
    let mut deadline = Instant::now() + GRACE.max(timeout);
    let mut stuck = BTreeMap::<String, Vec<String>>::new();
    let failure = loop {
        match guest.next_event(deadline) {
            Event::Logged(line) if line.is_error => break anyhow!(guest.explain(&line)),
            Event::Logged(line) if dumps.note(&line.text) => {}
            Event::Logged(line) if line.text == "ended" => return,
            Event::Logged(line) if line.text.starts_with("stuck ") => {
                deadline = deadline.min(Instant::now() + LAST_WORDS);
                stuck.entry(line.text).or_default().push(line.core);
            }
            Event::Logged(line) if line.text == "passed" || line.text.starts_with("skipped") => {
                report(match &*line.text {
                    "passed" => Report::Result(test.clone(), Ok(())),
                    _ => Report::Skipped(test.clone(), line.text),
                });
                (test, deadline) = (format!("after {test}"), Instant::now() + GRACE.max(timeout));
            }
            Event::Logged(line) => match line.text.strip_prefix("test ") {
                Some(name) => (test, deadline) = (name.into(), Instant::now() + timeout),
                None => report(Report::Remark(line)),
            },
            Event::Silent => {
                let waits =
                    stuck.iter().map(|(why, who)| format!("\n  core {}: {why}", who.join(", ")));
                let (waits, places) = (waits.collect::<String>(), guest.whereabouts());
                break anyhow!("hung{waits}{places}{}", dumps.post_mortem(guest));
            }
            Event::Exited => match guest.verdict() {
                Ok(()) => return,
                Err(error) => break error,
            },
        }
    };
    report(Report::Result(test, Err(failure)));
}
