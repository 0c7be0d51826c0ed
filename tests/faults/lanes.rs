//! What a fast box holds, and in which order.

use mpb::{Error, ErrorKind, Geometry, Tag};

use crate::rig::Rig;
use crate::{A, B, expect_numbers, fill_box, next_message, pattern, rigs};

/// A payload in which every word is the header of a first record at `position`.
fn forged(position: u16, words: usize) -> Vec<u32> {
    vec![u32::from(position) << 4 & 0xfff0 | 1; words]
}

/// A line's bytes are forged for the position that it has on the next lap.
#[test]
fn payloads_that_look_like_headers_are_never_taken_for_them() {
    for geometry in [Geometry::scc(2), Geometry::new(2)] {
        let (depth, line_words) = (8, geometry.line_size() / 4);
        let rig = Rig::new(geometry.with_max_box_depth(depth.into()));
        let [mut a, mut b] = rig.attach_all();
        let (mut random, mut position) = (fastrand::Rng::with_seed(0), 0u16);
        for _ in 0..5000 {
            let lines = if random.bool() { 1 } else { random.u16(1..=depth / 2) };
            let next_lap = (0..lines).map(|line| position.wrapping_add(depth + line));
            let record: Vec<u32> = next_lap.flat_map(|at| forged(at, line_words)).collect();
            position = position.wrapping_add(lines);

            a.try_send(B, Tag(0), &record[2..]).unwrap();
            let mut got = vec![0u32; record.len() - 2];
            b.try_recv(A, &mut got[..]).unwrap();
            assert_eq!(got, record[2..]);
            assert_eq!(b.try_probe(A), Err(Error::WouldBlock));
        }
    }
}

#[test]
fn a_tiny_message_never_overtakes_a_large_one_that_waits_for_room() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        let large = pattern(0, 3 * a.eager_limit());
        let waiting = fill_box(&mut a, B);
        let mut requests = a.requests::<2>();
        requests.post_send(B, Tag(0), &large[..]).unwrap();
        // Room is given back half a box at a time.
        expect_numbers(&mut b, A, 0..waiting / 2);
        requests.post_send(B, Tag(0), b"tiny").unwrap();
        // This may push the queue along, but may go only after all of it.
        let has_gone = requests.try_send(B, Tag(0), b"tinier").is_ok();

        let receiver = rig.spawn(B, move || {
            expect_numbers(&mut b, A, waiting / 2..waiting);
            [(); 3].map(|()| next_message(&mut b, A).unwrap())
        });
        requests.finish().unwrap();
        if !has_gone {
            a.send(B, Tag(0), b"tinier").unwrap();
        }
        assert_eq!(receiver.finish(), [large, b"tiny".into(), b"tinier".into()]);
    }
}

#[test]
fn at_every_offset_a_size_is_delivered_or_refused_for_good() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        let max = a.eager_limit();
        let too_large = Error::TooLarge { len: max + 1, max };
        assert_eq!(too_large.kind(), ErrorKind::Never);
        // Each round takes half a box and a line, so the rounds start at every offset.
        for round in 0..2 * 256 {
            assert_eq!(a.try_send(B, Tag(0), &pattern(0, max + 1)[..]), Err(too_large));
            for message in [pattern(round, max), vec![]] {
                a.try_send(B, Tag(0), &message[..]).unwrap();
                assert_eq!(next_message(&mut b, A), Ok(message));
            }
        }
    }
}
