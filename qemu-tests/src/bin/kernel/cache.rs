//! Cache maintenance in the SCC's geometry, as on the SCC.
//!
//! QEMU has no caches, so this shows only that the instructions run.

use core::sync::atomic::AtomicU32;

use mpb::memory::Cache;
use qemu_tests::option;

cfg_select! {
    target_arch = "aarch64" => {
        use mpb::ports::aarch64::DataCache;
        const DATA_CACHE: fn() -> DataCache = DataCache::detect;
    }
    target_arch = "arm" => {
        use mpb::ports::cortex_m::DataCache;
        const DATA_CACHE: fn() -> DataCache = DataCache::default;
    }
    _ => {
        use mpb::memory::Coherent as DataCache;
        const DATA_CACHE: fn() -> DataCache = DataCache::default;
    }
}

pub struct MachineCache(Option<DataCache>);

impl MachineCache {
    pub fn new() -> Self {
        MachineCache((option("geometry") == Some("scc")).then(DATA_CACHE))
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
