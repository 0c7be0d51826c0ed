//! From the first Rust code on a core to the kernel's main function and back.

use core::sync::atomic::{AtomicU32, Ordering, fence};

use heapless::{String, Vec};
use mpb::Rank;
use mpb::ports::{Clock, Doorbell, Halting};

use crate::arch::{self, HardwareId, MAX_CORES, Port};
use crate::tick::SharedTimer;
use crate::{hooks, memory};

/// What a kernel's main function is given.
pub struct Core {
    pub rank: Rank,
    /// The number of cores that the machine has.
    pub cores: usize,
    pub port: Port,
    /// A mebibyte or more that is this core's alone, starting on a page.
    pub memory: &'static mut [u8],
}

pub(crate) type CommandLine = String<1024>;

struct Machine {
    /// By rank, so the core that booted comes first.
    ids: Vec<HardwareId, MAX_CORES>,
    command_line: CommandLine,
}

static mut MACHINE: Machine = Machine { ids: Vec::new(), command_line: String::new() };
static DOORBELLS: [Doorbell; MAX_CORES] = [const { Doorbell::new() }; MAX_CORES];
static DOORBELL_COUNTS: [AtomicU32; MAX_CORES] = [const { AtomicU32::new(0) }; MAX_CORES];

unsafe extern "Rust" {
    safe fn kernel_main(core: Core);
}

fn machine() -> &'static Machine {
    let machine = &raw const MACHINE;
    // SAFETY: only `describe_machine` writes it, while no other core runs and nothing borrows it.
    unsafe { &*machine }
}

/// Gives the calling core rank 0, and the others of `ids` the ranks after it.
///
/// # Safety
///
/// It is called once, before any other core starts.
pub(crate) unsafe fn describe_machine(
    ids: impl Iterator<Item = HardwareId>,
    command_line: CommandLine,
) {
    let own = arch::hardware_id();
    let ids = [own].into_iter().chain(ids.filter(|&id| id != own)).collect();
    // SAFETY: the caller's promise.
    unsafe { MACHINE = Machine { ids, command_line } };
}

/// The hardware id of each rank.
pub fn hardware_ids() -> &'static [HardwareId] {
    &machine().ids
}

/// The rank of the calling core.
pub fn rank() -> Rank {
    if hardware_ids().is_empty() {
        // It is early in boot, when the first core may not be able to tell its id.
        return Rank(0);
    }
    let own = arch::hardware_id();
    Rank(hardware_ids().iter().position(|&id| id == own).expect("the core is listed") as u8)
}

/// The calling core's doorbell.
pub(crate) fn doorbell() -> &'static Doorbell {
    &DOORBELLS[rank().index()]
}

/// Takes a doorbell interrupt.
///
/// # Safety
///
/// As for [`Doorbell::answer`].
pub(crate) unsafe fn answer_doorbell() {
    DOORBELL_COUNTS[rank().index()].store(doorbell_count().wrapping_add(1), Ordering::Relaxed);
    // SAFETY: the caller's promise.
    unsafe { doorbell().answer() };
    hooks::IPI.run();
}

/// How many doorbell interrupts the calling core has taken.
pub fn doorbell_count() -> u32 {
    DOORBELL_COUNTS[rank().index()].load(Ordering::Relaxed)
}

/// The value of `name=value` on the kernel's command line.
pub fn option(name: &str) -> Option<&'static str> {
    machine().command_line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// Has the core of `rank` run the kernel's main function too. Call it once for each, on core 0.
pub fn start_core(rank: Rank) {
    // The new core reads what this one has set up. Starting it is the partner.
    fence(Ordering::SeqCst);
    arch::start_core(hardware_ids()[rank.index()]);
}

/// `cause` is the architecture's own number for the exception.
pub(crate) fn report_exception(cause: usize, pc: usize) -> ! {
    panic!("exception {cause:#x} at pc {pc:#x}")
}

/// Another port for the calling core, such as a panic handler needs. The caller is masked or pinned.
pub fn port() -> Port {
    port_with(SharedTimer)
}

/// As [`port`], with another clock.
pub fn port_with<C: Clock>(clock: C) -> Port<C> {
    let home = rank();
    // SAFETY: the port can tell where it is, and all cores run this kernel behind coherent caches.
    let port = unsafe {
        Halting::new(&DOORBELLS[home.index()], arch::interrupts(), clock)
            .on_core(home, |_| rank().index())
            .in_one_address_space()
    };
    // A virtual core that spins may be keeping the one that it waits for off the host's CPU.
    port.with_spins(2)
}

/// Runs the kernel on a core that can take interrupts.
///
/// # Safety
///
/// Each core calls it once.
pub(crate) unsafe fn run() -> ! {
    let (rank, cores) = (rank(), hardware_ids().len());
    // SAFETY: the caller's promise.
    let memory = unsafe { memory::claim(rank) };
    kernel_main(Core { rank, cores, port: port(), memory });
    if rank == Rank(0) { arch::exit(true) } else { arch::park() }
}
