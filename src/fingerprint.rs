//! A hash that two programs compute alike, at compile time. It is FNV-1a.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint(pub u64);

impl Fingerprint {
    pub const EMPTY: Fingerprint = Fingerprint(0xcbf2_9ce4_8422_2325);

    pub const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            (self.0, bytes) = ((self.0 ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
        }
        self
    }

    pub const fn number(self, number: usize) -> Self {
        self.bytes(&(number as u32).to_le_bytes())
    }

    pub const fn text(self, text: &str) -> Self {
        self.number(text.len()).bytes(text.as_bytes())
    }
}

impl core::hash::Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        *self = self.bytes(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
