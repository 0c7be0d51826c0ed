//! Asks QEMU's monitor where a guest's CPUs are, and what is in its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use runner::Emulator;

/// Time enough for QEMU to start or to answer, even on a loaded machine.
pub const GRACE: Duration = Duration::from_secs(60);

const FEWEST_LOOKS: usize = 3;
const MOST_LOOKS: usize = 300;

/// Bytes of a guest's memory.
#[derive(Clone, Copy)]
pub struct Region {
    pub address: u64,
    pub len: u64,
}

fn connect(socket: &Path) -> Result<UnixStream> {
    let mut monitor = UnixStream::connect(socket)?;
    monitor.set_read_timeout(Some(GRACE))?;
    answer(&mut monitor)?;
    Ok(monitor)
}

/// Stops the guest, and copies `region`, as its first CPU sees it, to a file.
pub fn save(socket: &Path, Region { address, len }: Region, path: &Path) -> Result<()> {
    let quoted = path.to_string_lossy().replace('\\', r"\\").replace('"', r#"\""#);
    let mut monitor = connect(socket)?;
    for command in ["stop\n".into(), format!("memsave {address:#x} {len} \"{quoted}\"\n")] {
        monitor.write_all(command.as_bytes())?;
        answer(&mut monitor)?;
    }
    ensure!(path.metadata()?.len() == len, "QEMU cannot read {len} bytes at {address:#x}");
    Ok(())
}

/// The CPUs seen at each address. Those that have no program counter yet are under `None`.
pub fn places(socket: &Path, qemu: &Emulator) -> Result<BTreeMap<Option<u64>, BTreeSet<usize>>> {
    let mut monitor = connect(socket)?;
    let mut places = BTreeMap::<_, BTreeSet<_>>::new();
    // QEMU tends to stop a CPU just as it takes a timer's interrupt, so look until each has been
    // seen elsewhere.
    let mut was_seen_outside = BTreeMap::<_, bool>::new();
    for look in 1..=MOST_LOOKS {
        for registers in all_registers(&mut monitor)?.split("CPU#").skip(1) {
            let cpu: usize = registers.split_whitespace().next().unwrap_or_default().parse()?;
            places.entry(hex_after(registers, &qemu.program_counter)).or_default().insert(cpu);
            let is_in_handler = qemu.in_handler.as_ref().is_some_and(|it| registers.contains(it));
            *was_seen_outside.entry(cpu).or_default() |= !is_in_handler;
        }
        if look >= FEWEST_LOOKS && was_seen_outside.values().all(|&it| it) {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(places)
}

/// Stops the guest for as long as it takes to read them.
fn all_registers(monitor: &mut UnixStream) -> Result<String> {
    let mut ask = |command: &str| {
        monitor.write_all(command.as_bytes())?;
        answer(monitor)
    };
    ask("stop\n")?;
    let registers = ask("info registers -a\n")?;
    ask("cont\n")?;
    Ok(registers)
}

/// What the monitor prints up to its next prompt.
fn answer(monitor: &mut UnixStream) -> Result<String> {
    let (mut text, mut more) = (Vec::new(), [0; 4096]);
    while !text.ends_with(b"(qemu) ") {
        let len = monitor.read(&mut more)?;
        ensure!(len > 0, "QEMU closed its monitor");
        text.extend(&more[..len]);
    }
    Ok(String::from_utf8_lossy(&text).into())
}

pub fn hex_after(text: &str, label: &str) -> Option<u64> {
    let digits = text.split_once(label)?.1.split_whitespace().next()?;
    u64::from_str_radix(digits, 16).ok()
}
