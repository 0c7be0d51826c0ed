//! Gives the link signed datagrams with the fuzzer's bytes in them: `cargo fuzz run -s none datagram`.
#![no_main]

mod mirror;

libfuzzer_sys::fuzz_target!(|changes: Vec<(u8, u8, Vec<u8>)>| {
    _ = mirror::run(|number, datagram| {
        for (_, offset, bytes) in changes.iter().filter(|change| number == change.0.into()) {
            let start = datagram.len().min((*offset).into());
            datagram.splice(start..datagram.len().min(start + bytes.len()), bytes.clone());
        }
    });
});
