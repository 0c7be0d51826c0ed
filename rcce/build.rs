fn main() {
    println!("cargo::rerun-if-changed=src/weak.c");
    println!("cargo::rerun-if-changed=include");
    cc::Build::new().file("src/weak.c").include("include").compile("rcce_weak");
}
