//! `rp2040-emu`, with what it leaves to its user: the FIFO's interrupt, waking by an interrupt, and a clock for each core.

use anyhow::{Context, Result};
use object::elf::PT_LOAD;
use object::read::elf::{ElfFile32, ProgramHeader};
use rp2040_emu::{Config, Emulator, EmulatorBuilder};

pub const FLASH: std::ops::Range<u32> = 0x1000_0000..0x1400_0000;
const FIFO_STATUS: u32 = 0x50;
const HAS_DATA_OR_ERROR: u32 = 0b1101;
const FIFO_INTERRUPT: u8 = 15;

pub struct Chip {
    pub emulator: Emulator,
    /// The emulator's own clock charges each step the slower core's time.
    pub cycles: [u64; 2],
}

impl Chip {
    /// Boots with no ROM, from the vector table behind the second-stage loader.
    pub fn boot(elf: &ElfFile32) -> Result<Chip> {
        let (endian, mut flash) = (elf.endian(), Vec::new());
        for segment in elf.elf_program_headers().iter().filter(|it| it.p_type(endian) == PT_LOAD) {
            let bytes = segment.data(endian, elf.data()).ok().context("a segment is cut off")?;
            if FLASH.contains(&segment.p_paddr(endian)) {
                let start = (segment.p_paddr(endian) - FLASH.start) as usize;
                flash.resize(flash.len().max(start + bytes.len()), 0xff);
                flash[start..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        let mut emulator =
            EmulatorBuilder::new(Config::default()).step_quantum(1).flash(flash).build()?;
        emulator.reset();
        emulator.direct_boot_from_flash(0x100);
        Ok(Chip { emulator, cycles: [0; 2] })
    }

    pub fn is_awake(&self, core: usize) -> bool {
        !self.emulator.cores[core].is_halted() && !self.emulator.bus.wfe_waiting[core]
    }

    pub fn pc(&self, core: usize) -> u32 {
        self.emulator.cores[core].regs.pc()
    }

    /// The core that is awake and behind.
    pub fn next_core(&self) -> Option<usize> {
        (0..2).filter(|&core| self.is_awake(core)).min_by_key(|&core| self.cycles[core])
    }

    /// Runs one instruction of the next core or, if both sleep, lets a microsecond pass.
    pub fn step(&mut self) -> Result<()> {
        let was_awake = [0, 1].map(|core| self.is_awake(core));
        let now = match self.next_core() {
            Some(core) => self.step_core(core)?,
            None => {
                self.emulator.step_quantum = 125;
                self.emulator.step()?;
                self.emulator.step_quantum = 1;
                self.cycles[0].max(self.cycles[1]) + 125
            }
        };
        for (core, was_awake) in was_awake.into_iter().enumerate() {
            self.raise_interrupts(core);
            if !was_awake {
                self.cycles[core] = self.cycles[core].max(now);
            }
        }
        Ok(())
    }

    /// The other core is made to look as if it waited for an event, and keeps any that comes.
    fn step_core(&mut self, core: usize) -> Result<u64> {
        let (other, before) = (1 - core, self.emulator.core_cycles(core as u8));
        let is_held = self.is_awake(other);
        self.emulator.bus.wfe_waiting[other] |= is_held;
        self.emulator.step()?;
        if is_held && !std::mem::take(&mut self.emulator.bus.wfe_waiting[other]) {
            self.emulator.bus.event_flag[other] = true;
        }
        self.cycles[core] += self.emulator.core_cycles(core as u8) - before;
        Ok(self.cycles[core])
    }

    fn raise_interrupts(&mut self, core: usize) {
        let Emulator { bus, cores, .. } = &mut self.emulator;
        let (registers, interrupt) = (&cores[core].regs, FIFO_INTERRUPT + core as u8);
        if bus.sio.read32(FIFO_STATUS, core) & HAS_DATA_OR_ERROR != 0
            && registers.ipsr() != 16 + u32::from(interrupt)
        {
            bus.nvics[core].set_pending(interrupt);
        }
        if bus.nvics[core].pending_and_enabled() != 0
            && registers.primask & 1 == 0
            && !registers.in_handler_mode()
        {
            bus.wfe_waiting[core] = false;
        }
    }
}
