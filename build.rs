//! Tells the library when it is optimised for size, as no `cfg` does.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(mpb_small)");
    if let Ok("s" | "z") = std::env::var("OPT_LEVEL").as_deref() {
        println!("cargo::rustc-cfg=mpb_small");
    }
}
