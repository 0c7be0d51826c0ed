//! Builds and runs programs on mpb. The checks and the benchmarks stand on it.

pub mod c;
pub mod c_kernel;
pub mod machine;
pub mod nodes;
pub mod project;
pub mod qemu;
pub mod rcce;
pub mod run;
pub mod table;
pub mod tally;

pub use runner::{progress, setup};
