//! What QEMU and its firmware tell the kernel.

use core::ffi::CStr;
use core::ptr::{self, NonNull};

use acpi::madt::{Madt, MadtEntry};
use acpi::{AcpiHandler, AcpiTables, PhysicalMapping};
use heapless::Vec;

use crate::description::{CommandLine, HardwareId, MAX_CORES};

/// The start of PVH's `hvm_start_info`.
#[repr(C)]
pub(super) struct StartInfo {
    _magic_to_modules: [u64; 3],
    command_line: usize,
    rsdp: usize,
}

impl StartInfo {
    pub fn command_line(&self) -> CommandLine {
        // SAFETY: QEMU always gives a string, if only an empty one.
        let text = unsafe { CStr::from_ptr(ptr::with_exposed_provenance(self.command_line)) };
        text.to_str().ok().and_then(|text| text.try_into().ok()).expect("a short command line")
    }

    /// The APIC ids of the enabled cores, which may have gaps.
    pub fn apic_ids(&self) -> impl Iterator<Item = HardwareId> + use<> {
        const ENABLED: u32 = 1;
        // SAFETY: the firmware put the RSDP there.
        let tables = unsafe { AcpiTables::from_rsdp(Identity, self.rsdp) }.expect("ACPI tables");
        let madt = tables.find_table::<Madt>().expect("an MADT");
        let ids = madt.get().entries().filter_map(|entry| match entry {
            MadtEntry::LocalApic(core) if core.flags & ENABLED != 0 => Some(core.apic_id.into()),
            _ => None,
        });
        ids.collect::<Vec<_, MAX_CORES>>().into_iter()
    }
}

/// Physical addresses are mapped to themselves.
#[derive(Clone)]
struct Identity;

impl AcpiHandler for Identity {
    unsafe fn map_physical_region<T>(&self, at: usize, len: usize) -> PhysicalMapping<Self, T> {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(at)).expect("no table is at 0");
        // SAFETY: the tables lie in the first 4 GiB, which stay mapped.
        unsafe { PhysicalMapping::new(at, start, len, len, Identity) }
    }

    fn unmap_physical_region<T>(_: &PhysicalMapping<Self, T>) {}
}
