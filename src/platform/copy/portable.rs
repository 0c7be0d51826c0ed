//! Copies for any architecture: a machine word at a time where both sides allow, and else bytes.

use super::Span;
use super::scalar::{Word, load_byte, load_word, store_byte, store_word};

const WORD: usize = size_of::<Word>();

/// There is only one way to copy here.
#[derive(Clone, Copy, Debug)]
pub(in crate::platform) struct Copier;

#[cfg_attr(target_arch = "x86_64", expect(dead_code, reason = "only the tests' yardstick"))]
impl Copier {
    pub const PLAIN: Copier = Copier;

    pub fn without_vectors() -> Self {
        Copier
    }

    #[cfg(feature = "hosted")]
    pub fn widest() -> Self {
        Copier
    }
}

impl Copier {
    #[inline]
    pub fn read(self, from: Span<'_>, into: &mut [u8]) {
        let (shared, private) = (from.start(), into.as_mut_ptr());
        // SAFETY: each piece lies in both, and a word is aligned as its access needs.
        each_piece(from, private, into.len(), |at, piece| unsafe {
            let (shared, private) = (shared.add(at), private.add(at));
            match piece {
                Piece::Word => private.cast::<Private>().write(Private(load_word(shared.cast()))),
                Piece::Byte => private.write(load_byte(shared)),
            }
        });
    }

    #[inline]
    pub fn write(self, to: Span<'_>, bytes: &[u8]) {
        let (shared, private) = (to.start(), bytes.as_ptr());
        // SAFETY: as in `read`, and a span is interior-mutable.
        each_piece(to, private, bytes.len(), |at, piece| unsafe {
            let (shared, private) = (shared.add(at), private.add(at));
            match piece {
                Piece::Word => store_word(shared.cast(), private.cast::<Private>().read().0),
                Piece::Byte => store_byte(shared, private.read()),
            }
        });
    }
}

/// A word of the user's buffer. Bare-metal targets would put an unaligned one together from its bytes,
/// which takes longer than to copy those.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "none"), repr(C, packed))]
struct Private(Word);

enum Piece {
    Word,
    Byte,
}

/// Cuts at most `len` bytes of `span` into aligned words and single bytes, and gives their offsets.
#[inline]
fn each_piece(span: Span<'_>, private: *const u8, len: usize, copy: impl Fn(usize, Piece)) {
    let (len, mut at) = (len.min(span.0.len()), 0);
    if (span.start().addr() | (private.addr() % align_of::<Private>())).is_multiple_of(WORD) {
        while len - at >= WORD {
            copy(at, Piece::Word);
            at += WORD;
        }
    }
    while at < len {
        copy(at, Piece::Byte);
        at += 1;
    }
}
