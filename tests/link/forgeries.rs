//! Datagrams that are signed with the job's key, but wrong.

#[path = "../../fuzz/src/mirror.rs"]
mod mirror;

use mpb::{Error, LayoutField, Rank};

#[test]
fn another_version_is_refused_by_name() {
    let field = LayoutField::LinkVersion;
    let as_version_2 = |_, datagram: &mut Vec<u8>| {
        // That version's checksum is this one's only up to so many bytes, so no longer hello would be heard.
        assert!(datagram.len() <= 128);
        datagram[11] = 2;
    };
    assert_eq!(
        mirror::run(as_version_2),
        Err(Error::Mismatch { rank: Rank(1), field, ours: 3, theirs: 2 })
    );
}

#[test]
fn no_header_causes_a_panic_or_a_late_return() {
    let noticed = (0..3000).filter(|&seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let change = |_, datagram: &mut Vec<u8>| {
            if rng.u8(..10) == 0 {
                let byte = rng.usize(8..datagram.len().min(72));
                let nearby = datagram[byte].wrapping_add_signed(rng.i8(-2..=2));
                datagram[byte] = if rng.bool() { nearby } else { rng.u8(..) };
            }
        };
        mirror::run(change).is_err()
    });
    assert!(noticed.count() > 0);
    assert_eq!(mirror::run(|_, _| {}), Ok(()), "an unchanged run has no errors");
}
