//! A deterministic simulator of cores whose caches are not coherent.
