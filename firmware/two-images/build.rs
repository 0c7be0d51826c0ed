//! Links each image with a memory map of its own.

fn main() {
    let root = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
    for image in ["first", "second"] {
        println!("cargo::rustc-link-arg-bin={image}=-L{root}/memory/{image}");
    }
    println!("cargo::rustc-link-arg-bins=-Tlink.x");
    println!("cargo::rerun-if-changed=memory");
}
