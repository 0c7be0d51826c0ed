//! Links the kernel with the script that the runner chose for the machine.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-env-changed=LINKER_SCRIPT");
    if let Ok(script) = env::var("LINKER_SCRIPT") {
        let folder = Path::new(&script).parent().expect("the script is in a folder").display();
        println!("cargo::rerun-if-changed={folder}");
        println!("cargo::rustc-link-search={folder}");
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
}
