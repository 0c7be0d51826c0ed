//! The keyed checksum: SipHash-1-3, of a datagram whose bulk NH has first made 32 times shorter.
//!
//! NH is the first layer of UMAC and, with these 64-bit words, of VMAC. Two blocks of one length
//! have the same NH under at most one key in 2^64, and SipHash hides which they are. The length is
//! in the header, which SipHash reads as it is.

use core::hash::Hasher;

use siphasher::sip::SipHasher13;

use super::Key;

/// The bytes that SipHash reads as they are. A hello fits, so every version can check one.
const HEAD: usize = 120;
/// NH multiplies two words at a time.
const PAIR: usize = 2 * size_of::<u64>();
const BLOCK: usize = 512;

#[derive(Clone)]
pub(crate) struct Checksum {
    sip: SipHasher13,
    nh_key: [[u64; 2]; BLOCK / PAIR],
}

impl Checksum {
    pub fn new(key: Key) -> Checksum {
        let sip = SipHasher13::new_with_key(&key.0);
        // No datagram is as short as one byte, so no checksum gives one of these away.
        let word = |index: usize| sip.hash(&[index as u8]);
        Checksum { sip, nh_key: core::array::from_fn(|pair| [word(2 * pair), word(2 * pair + 1)]) }
    }

    /// `bytes` must state their own length within their head.
    pub fn of(&self, bytes: &[u8]) -> u64 {
        let Some((head, bulk)) = bytes.split_at_checked(HEAD) else { return self.sip.hash(bytes) };
        let (mut sip, (blocks, rest)) = (self.sip, bulk.as_chunks::<BLOCK>());
        sip.write(head);
        for block in blocks {
            sip.write(&self.nh(block).to_le_bytes());
        }
        if !rest.is_empty() {
            sip.write(&self.nh(rest).to_le_bytes());
        }
        sip.finish()
    }

    /// Zeros fill up the last pair.
    #[inline]
    fn nh(&self, block: &[u8]) -> u128 {
        let (pairs, rest) = block.as_chunks();
        let mut sum = 0u128;
        for (pair, key) in pairs.iter().zip(&self.nh_key) {
            sum = sum.wrapping_add(product(pair, key));
        }
        if !rest.is_empty() {
            let mut last = [0; PAIR];
            last[..rest.len()].copy_from_slice(rest);
            sum = sum.wrapping_add(product(&last, &self.nh_key[pairs.len()]));
        }
        sum
    }
}

#[inline]
fn product(pair: &[u8; PAIR], key: &[u64; 2]) -> u128 {
    let words = u128::from_le_bytes(*pair);
    let (low, high) = (words as u64, (words >> u64::BITS) as u64);
    u128::from(low.wrapping_add(key[0])) * u128::from(high.wrapping_add(key[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: usize = HEAD + 2 * BLOCK + PAIR + 3;

    #[test]
    fn every_bit_counts_in_bytes_that_are_all_alike() {
        let checksum = Checksum::new(Key::new(b"ours"));
        for fill in [0, u8::MAX] {
            let mut bytes = [fill; LONG];
            let before = checksum.of(&bytes);
            for bit in 0..8 * LONG {
                bytes[bit / 8] ^= 1 << (bit % 8);
                assert_ne!(checksum.of(&bytes), before, "bit {bit}");
                bytes[bit / 8] = fill;
            }
        }
    }

    #[test]
    fn words_pairs_and_blocks_cannot_change_places() {
        let checksum = Checksum::new(Key::new(b"ours"));
        let bytes: [u8; LONG] = core::array::from_fn(|index| (index % 251) as u8);
        for len in [PAIR / 2, PAIR, BLOCK] {
            let mut swapped = bytes;
            swapped[HEAD..][..2 * len].rotate_left(len);
            assert_ne!(checksum.of(&swapped), checksum.of(&bytes), "{len} bytes");
        }
    }
}
