//! The header in the checkout is the one that `cbindgen` makes.

#[test]
fn the_header_is_up_to_date() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate();
    let has_changed = bindings.unwrap().write_to_file("include/mpb.h");
    assert!(!has_changed, "include/mpb.h was out of date, and has been written again");
}
