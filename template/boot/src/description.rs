//! What the firmware says of the machine: its cores, and the kernel's command line.

use heapless::{String, Vec};

cfg_select! {
    target_arch = "x86_64" => {
        pub const MAX_CORES: usize = 255;
        pub type HardwareId = u32;
    }
    _ => {
        pub const MAX_CORES: usize = if cfg!(target_arch = "arm") { 2 } else { 64 };
        pub type HardwareId = usize;
    }
}

pub(crate) type CommandLine = String<1024>;

struct Machine {
    /// By rank, so the core that booted comes first.
    ids: Vec<HardwareId, MAX_CORES>,
    command_line: CommandLine,
}

static mut MACHINE: Machine = Machine { ids: Vec::new(), command_line: String::new() };

fn machine() -> &'static Machine {
    let machine = &raw const MACHINE;
    // SAFETY: only `describe_machine` writes it, while no other core runs and nothing borrows it.
    unsafe { &*machine }
}

/// Gives the core `own` rank 0, and the others of `ids` the ranks after it.
///
/// # Safety
///
/// It is called once, before any other core starts.
pub(crate) unsafe fn describe_machine(
    own: HardwareId,
    ids: impl Iterator<Item = HardwareId>,
    command_line: CommandLine,
) {
    let ids = [own].into_iter().chain(ids.filter(|&id| id != own)).collect();
    // SAFETY: the caller's promise.
    unsafe { MACHINE = Machine { ids, command_line } };
}

/// The hardware id of each rank.
pub fn hardware_ids() -> &'static [HardwareId] {
    &machine().ids
}

/// The value of `name=value` on the kernel's command line.
pub fn option(name: &str) -> Option<&'static str> {
    machine().command_line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}
