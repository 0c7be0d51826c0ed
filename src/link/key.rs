//! The key that tells a job's datagrams from all others.

use core::fmt;

use siphasher::sip::SipHasher13;
use siphasher::sip128::SipHasher24;

/// The secret under which a job's datagrams are checksummed.
#[derive(Clone, Copy)]
pub struct Key([u8; 16]);

impl Key {
    /// The key made from `secret`, which should hold at least 128 random bits.
    pub fn new(secret: &[u8]) -> Key {
        Key(SipHasher24::new().hash(secret).as_bytes())
    }

    pub(super) fn checksum(&self, bytes: &[u8]) -> u64 {
        SipHasher13::new_with_key(&self.0).hash(bytes)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
