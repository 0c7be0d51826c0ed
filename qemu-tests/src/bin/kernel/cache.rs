//! Cache maintenance in the SCC's geometry, as on the SCC.
//!
//! QEMU has no caches, so this shows only that the instructions run. For the same reason
//! it does not state the machine's line, which may be too long for that geometry.

use core::sync::atomic::AtomicU32;

use mpb::memory::Cache;
use qemu_tests::option;

cfg_select! {
    target_arch = "aarch64" => {
        use mpb::ports::aarch64::DataCache;
        const DETECT: fn() -> Option<DataCache> = || Some(DataCache::detect());
    }
    target_arch = "arm" => {
        use mpb::ports::cortex_m::DataCache;
        const DETECT: fn() -> Option<DataCache> = || Some(DataCache);
    }
    target_arch = "riscv64" => {
        type DataCache = mpb::ports::riscv::Zicbom<64>;
        const DETECT: fn() -> Option<DataCache> = qemu_tests::arch::zicbom;
    }
    _ => {
        use mpb::memory::Coherent as DataCache;
        const DETECT: fn() -> Option<DataCache> = || None;
    }
}

#[derive(Clone)]
pub struct MachineCache(Option<DataCache>);

impl MachineCache {
    pub fn new() -> Self {
        MachineCache(DETECT().filter(|_| option("geometry") == Some("scc")))
    }

    pub fn is_maintained(&self) -> bool {
        self.0.is_some()
    }
}

impl Cache for MachineCache {
    fn flush(&self, words: &[AtomicU32]) {
        self.0.inspect(|cache| cache.flush(words));
    }

    fn invalidate(&self, words: &[AtomicU32]) {
        self.0.inspect(|cache| cache.invalidate(words));
    }
}
