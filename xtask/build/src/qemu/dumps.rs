//! Copies the test kernel's MPBs and trace rings out of a guest, for `mpbinspect`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::cmd;

use super::guest::Guest;
use super::monitor::{Region, hex_after};
use crate::project;

/// Where the kernel has said that they are.
#[derive(Default)]
pub struct Dumps {
    mpbs: Option<Region>,
    rings: Vec<Region>,
}

impl Dumps {
    /// Takes in `has WHAT of LEN bytes at ADDRESS`, and says whether `text` was that.
    pub fn note(&mut self, text: &str) -> bool {
        let parse = || {
            let (what, rest) = text.strip_prefix("has ")?.split_once(" of ")?;
            let len = rest.split(' ').next()?.parse().ok()?;
            Some((what, Region { address: hex_after(rest, " at 0x")?, len }))
        };
        match parse() {
            Some(("the MPBs", region)) => self.mpbs = Some(region),
            Some(("a ring", region)) => self.rings.push(region),
            _ => return false,
        }
        true
    }

    /// What the MPBs say, starting on a new line.
    pub fn post_mortem(&self, guest: &Guest) -> String {
        let report = || -> Result<String> {
            let dump = guest.save(self.mpbs.context("the kernel has not set them up")?)?;
            let sh = project::shell()?;
            let mpbinspect = project::build_mpbinspect(&sh)?;
            Ok(cmd!(sh, "{mpbinspect} dump {dump} --offset 0").read()?)
        };
        let report = report().unwrap_or_else(|error| format!("cannot read the MPBs: {error:#}"));
        format!("\n{report}").replace('\n', "\n  ")
    }

    pub fn write_timeline(&self, guest: &Guest, path: &Path) -> Result<()> {
        let dumps: Vec<PathBuf> =
            self.rings.iter().map(|&ring| guest.save(ring)).collect::<Result<_>>()?;
        let sh = project::shell()?;
        let mpbinspect = project::build_mpbinspect(&sh)?;
        Ok(cmd!(sh, "{mpbinspect} trace {dumps...} --output {path}").quiet().run()?)
    }
}
