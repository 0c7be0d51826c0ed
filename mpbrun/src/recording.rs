//! The timeline and the statistics of a job.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mpb::trace::{Ring, Table, write_timeline};

/// A timeline of so many events is about 400 MB, which Perfetto still opens.
const EVENTS_IN_ALL: usize = 4 << 20;
const MOST_EVENTS_EACH: usize = 1 << 20;

/// What a job records. These are also a launcher's flags for it.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Recording {
    /// Write a timeline for Perfetto to this file when the job ends
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// How many of its latest events each rank keeps for that [default: 4 million among them]
    #[arg(long, value_name = "N", requires = "trace", value_parser = clap::value_parser!(u32).range(2..=1 << 30))]
    pub trace_events: Option<u32>,
    /// Print a table of messages, waits and doorbells when the job ends
    #[arg(long)]
    pub stats: bool,
}

impl Recording {
    /// The events that each of `ranks` keeps; `None` if they do not even count.
    pub fn events(&self, ranks: usize) -> Option<usize> {
        let share = MOST_EVENTS_EACH.min(EVENTS_IN_ALL / ranks.next_power_of_two());
        let events = self.trace_events.map_or(share, |events| events as usize);
        self.trace.as_ref().map(|_| events).or(self.stats.then_some(0))
    }

    /// Fails now, rather than after the job, if the timeline cannot be written or would take the place
    /// of one of the `inputs`. An earlier one stays.
    pub fn check(&self, inputs: &[impl AsRef<Path>]) -> Result<()> {
        let Some(path) = &self.trace else { return Ok(()) };
        let file =
            File::options().append(true).create(true).open(path).and_then(|it| it.metadata());
        let ours = file.with_context(|| format!("cannot write {}", path.display()))?;
        let is_ours = |it: Metadata| (it.dev(), it.ino()) == (ours.dev(), ours.ino());
        let is_input = inputs.iter().any(|input| input.as_ref().metadata().is_ok_and(is_ours));
        ensure!(!is_input, "the timeline would overwrite {}", path.display());
        Ok(())
    }

    /// Writes the timeline of `rings`, and has `say` tell the user the rest.
    pub fn report(&self, rings: &[Ring<'_>], mut say: impl FnMut(String)) -> Result<()> {
        ensure!(
            !rings.is_empty() || self.events(1).is_none(),
            "no rank has recorded anything: build the program with mpb's `trace` feature"
        );
        if self.stats {
            say(format!("statistics\n{}", Table(rings)));
        }
        let Some(path) = &self.trace else { return Ok(()) };
        let written = File::create(path).and_then(|file| write_timeline(rings, file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        match rings.iter().map(Ring::dropped).fold(0, u64::saturating_add) {
            0 => {}
            dropped => say(format!(
                "the timeline lacks the {dropped} oldest events, for which there was no room"
            )),
        }
        Ok(())
    }
}
