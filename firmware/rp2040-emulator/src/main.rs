//! `rp2040-emulator ELF [--skip FUNCTION]`: prints what the firmware says, and succeeds once that is `passed`.
//!
//! A line that follows two calls of a function `mark` starts with the cycles between them. While a function
//! `write_flash` runs, no core may fetch from flash. `--skip` has a function return at once, to plant a fault.

mod chip;

use std::ops::Range;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::ElfFile32;
use object::{Object, ObjectSymbol};

use self::chip::{Chip, FLASH};

/// The cycles in which the firmware must say something: a second of the chip's time.
const PATIENCE: u64 = 125_000_000;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().collect();
    let bytes = fs::read(args.get(1).context("give an ELF file")?)?;
    let elf: ElfFile32 = ElfFile32::parse(&*bytes)?;
    let function = |name: &str| -> Range<u32> {
        let symbol =
            elf.symbol_by_name(name).map(|it| (it.address() as u32 & !1, it.size() as u32));
        symbol.map_or(0..0, |(start, size)| start..start + size)
    };
    let [mark, write_flash, skipped] =
        ["mark", "write_flash", args.get(3).map_or("none", String::as_str)].map(function);

    let (mut chip, mut line, mut marks) = (Chip::boot(&elf)?, String::new(), Vec::new());
    let (mut return_from_write, mut has_written, mut limit) = (None, false, PATIENCE);
    while chip.cycles[0].max(chip.cycles[1]) < limit {
        if let Some(core) = chip.next_core() {
            let (pc, link) = (chip.pc(core), chip.emulator.cores[core].regs.lr() & !1);
            ensure!(!chip.emulator.cores[core].is_in_hardfault(), "core {core} has a hard fault");
            return_from_write.take_if(|it| *it == (core, pc));
            if !write_flash.is_empty() && pc == write_flash.start {
                (return_from_write, has_written) = (Some((core, link)), true);
            } else if !mark.is_empty() && pc == mark.start {
                marks.push(chip.cycles[core]);
            } else if skipped.contains(&pc) {
                chip.emulator.cores[core].regs.set_pc(link);
            }
            ensure!(
                return_from_write.is_none() || !FLASH.contains(&pc),
                "core {core} fetched from flash, at {pc:#x}, during a write"
            );
        }
        chip.step()?;
        for byte in chip.emulator.drain_uart0_tx_log() {
            line.push(byte.into());
            let Some(text) = line.strip_suffix("\r\n") else { continue };
            match (text, &std::mem::take(&mut marks)[..]) {
                ("passed", _) if has_written || write_flash.is_empty() => return Ok(()),
                (text, _) if text.starts_with("panic") || text == "passed" => {
                    bail!("the firmware says `{text}` too soon")
                }
                (text, [start, end]) => println!("{} cycles for {text}", end - start),
                (text, _) => println!("{text}"),
            }
            line.clear();
            limit = chip.cycles[0] + PATIENCE;
        }
    }
    bail!("it hung, with the cores at {:#x} and {:#x}", chip.pc(0), chip.pc(1))
}
