//! One QEMU process.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use runner::PASSED;
use tempfile::TempDir;

use super::image::Image;
use super::log::{self, Line};
pub use super::monitor::GRACE;
use super::monitor::{self, Region, hex_after};

/// What a guest does next.
pub enum Event {
    Logged(Line),
    Exited,
    Silent,
}

/// A running guest. Dropping it pulls the plug.
pub struct Guest<'a> {
    image: &'a Image,
    qemu: Child,
    lines: Receiver<Line>,
    /// Holds the monitor's socket.
    dir: TempDir,
}

impl<'a> Guest<'a> {
    /// Boots `image` on `cores`. `options` are the kernel's command line.
    pub fn boot(
        image: &'a Image,
        cores: usize,
        options: &str,
        qemu_args: &[String],
    ) -> Result<Self> {
        let emulator = &image.machine.qemu;
        let dir = tempfile::tempdir()?;
        let mut qemu = (image.machine.qemu(&image.elf, cores, options))
            .args(["-monitor", &format!("unix:{}/monitor,server,nowait", path_option(dir.path()))])
            .args(qemu_args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", emulator.program))?;
        let stdout = qemu.stdout.take().expect("stdout is piped");
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || log::read(stdout, sender));
        Ok(Guest { image, qemu, lines, dir })
    }

    pub fn next_event(&mut self, deadline: Instant) -> Event {
        // Checked first, so that a guest that never stops logging still runs out of time.
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return Event::Silent;
        };
        match self.lines.recv_timeout(left) {
            Ok(line) => Event::Logged(line),
            Err(RecvTimeoutError::Timeout) => Event::Silent,
            Err(RecvTimeoutError::Disconnected) => Event::Exited,
        }
    }

    /// After [`Event::Exited`], checks that the kernel reported success.
    pub fn verdict(&mut self) -> Result<()> {
        let status = self.qemu.wait()?;
        ensure!(status.code() == Some(PASSED), "QEMU ended with {status}");
        Ok(())
    }

    /// Waits for the guest to pass, and returns what it logged.
    pub fn finish(mut self) -> Result<Vec<Line>> {
        let (deadline, mut lines) = (Instant::now() + GRACE, Vec::new());
        loop {
            match self.next_event(deadline) {
                Event::Logged(line) if line.is_error => bail!(self.explain(&line)),
                Event::Logged(line) => lines.push(line),
                Event::Exited => return self.verdict().map(|()| lines),
                Event::Silent => bail!("hung{}", self.whereabouts()),
            }
        }
    }

    /// An error that a core logged, with the source lines behind it.
    pub fn explain(&self, error: &Line) -> String {
        let address = hex_after(&error.text, " pc 0x");
        let source = address.and_then(|address| self.image.locate(address).ok());
        format!("{error}{}", source.unwrap_or_default())
    }

    /// Where each CPU is now, starting on a new line. Those at one address are listed together.
    pub fn whereabouts(&self) -> String {
        self.try_whereabouts().unwrap_or_else(|error| format!("\n  cannot tell where: {error:#}"))
    }

    /// Stops the guest for good, and copies `region` to a file that lasts as long as this does.
    pub fn save(&self, region: Region) -> Result<PathBuf> {
        let path = self.dir.path().join(format!("{:x}", region.address));
        monitor::save(&self.dir.path().join("monitor"), region, &path).map(|()| path)
    }

    fn try_whereabouts(&self) -> Result<String> {
        let places = monitor::places(&self.dir.path().join("monitor"), &self.image.machine.qemu)?;
        let mut report = String::new();
        for (address, cpus) in places {
            let cpus: Vec<_> = cpus.iter().map(usize::to_string).collect();
            write!(report, "\n  CPU {}", cpus.join(", "))?;
            match address {
                Some(address) => write!(report, " at {address:#x}{}", self.image.locate(address)?)?,
                None => write!(report, " never reached the kernel")?,
            }
        }
        Ok(report)
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        // These fail only if QEMU has ended already.
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

/// `path` as the value of one of QEMU's options, which end at a comma unless it is doubled.
pub fn path_option(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}
