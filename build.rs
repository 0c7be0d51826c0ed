//! Tells the library whether it is optimised for speed, as no `cfg` does.
//!
//! Only such a build has the fast path, which would cost any other code or stack.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(for_speed)");
    if let Ok("1" | "2" | "3") = std::env::var("OPT_LEVEL").as_deref() {
        println!("cargo::rustc-cfg=for_speed");
    }
}
