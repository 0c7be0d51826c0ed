//! Links the kernels with the script that `cargo xtask` chose for the machine.

use std::env;
use std::path::PathBuf;

fn main() {
    let script = env::var_os("LINKER_SCRIPT").expect("build the kernels with `cargo xtask qemu`");
    let script = PathBuf::from(script);
    let folder = script.parent().expect("the script is in a folder").display();
    println!("cargo::rerun-if-env-changed=LINKER_SCRIPT");
    println!("cargo::rerun-if-changed={folder}");
    println!("cargo::rustc-link-search={folder}");
    println!("cargo::rustc-link-arg=-T{}", script.display());
}
