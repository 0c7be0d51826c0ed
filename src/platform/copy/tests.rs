//! Each way to copy must do what a plain slice copy does, and touch nothing else.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;
use std::{format, vec};

use super::{Span, device, portable};

const GUARD: u8 = 0xEE;

fn agrees_with_a_plain_copy(
    name: &str,
    write: impl Fn(&[AtomicU32], usize, &[u8]),
    read: impl Fn(&[AtomicU32], usize, &mut [u8]),
) {
    for len in (0..=330).chain([1023, 1024, 1025, 4096, 4099, 8192, 40_001]) {
        for (shared_at, private_at) in [(0, 0), (1, 0), (3, 5), (8, 1), (63, 7), (64, 56)] {
            let case =
                format!("{name}: {len} bytes, shared at {shared_at}, private at {private_at}");
            let source: Vec<u8> = (0..private_at + len).map(|i| (i % 199) as u8).collect();
            let bytes = &source[private_at..];
            let words = (shared_at + len) / 4 + 32;
            let mpb: Vec<_> =
                (0..words).map(|_| AtomicU32::new(u32::from_ne_bytes([GUARD; 4]))).collect();

            write(&mpb, shared_at, bytes);
            let mut expected = vec![GUARD; words * 4];
            expected[shared_at..][..len].copy_from_slice(bytes);
            let written: Vec<u8> = mpb.iter().flat_map(|w| w.load(Relaxed).to_ne_bytes()).collect();
            assert_eq!(written, expected, "{case}");

            let mut private = vec![!GUARD; private_at + len + 128];
            let mut expected = private.clone();
            expected[private_at..][..len].copy_from_slice(bytes);
            read(&mpb, shared_at, &mut private[private_at..][..len]);
            assert_eq!(private, expected, "{case}");
        }
    }
}

fn span(mpb: &[AtomicU32], offset: usize, len: usize) -> Span<'_> {
    assert!(offset + len <= size_of_val(mpb));
    // SAFETY: the bytes lie in `mpb`.
    unsafe { Span::new(mpb.as_ptr().byte_add(offset).cast(), len) }
}

macro_rules! check_copier {
    ($copier:expr) => {
        agrees_with_a_plain_copy(
            &format!("{:?}", $copier),
            |mpb, at, bytes| $copier.write(span(mpb, at, bytes.len()), bytes),
            |mpb, at, into| $copier.read(span(mpb, at, into.len()), into),
        )
    };
}

#[test]
fn portable_copies() {
    check_copier!(portable::Copier);
}

/// As when two ranks put to neighbouring bytes of a window.
#[test]
fn a_ragged_end_never_undoes_a_write_to_the_rest_of_its_word() {
    let word = &[AtomicU32::new(0)];
    std::thread::scope(|scope| {
        for at in [0, 2] {
            scope.spawn(move || {
                for written in (0..=u16::MAX).cycle().take(500_000).map(u16::to_ne_bytes) {
                    let (span, mut read) = (span(word, at, 2), [0; 2]);
                    portable::Copier.write(span, &written);
                    portable::Copier.read(span, &mut read);
                    assert_eq!(read, written);
                }
            });
        }
    });
}

#[test]
fn device_copies() {
    agrees_with_a_plain_copy("device", device::write, device::read);
}

#[test]
#[cfg(all(target_arch = "x86_64", feature = "hosted"))]
fn every_x86_64_variant_that_this_cpu_has() {
    for copier in super::Copier::available() {
        check_copier!(copier);
    }
}
