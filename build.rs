//! Tells the library what it is optimised for, as no `cfg` does.
//!
//! Only a build for speed has the fast path, which would cost any other code or stack.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(for_speed, for_size)");
    match std::env::var("OPT_LEVEL").as_deref() {
        Ok("1" | "2" | "3") => println!("cargo::rustc-cfg=for_speed"),
        Ok("s" | "z") => println!("cargo::rustc-cfg=for_size"),
        _ => {}
    }
}
