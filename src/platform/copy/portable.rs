//! Copies for any architecture: a machine word at a time, and bytes at the ragged ends.

use super::Span;
use super::scalar::{Word, load_byte, load_word, store_byte, store_word};

const WORD: usize = size_of::<Word>();

/// There is only one way to copy here.
#[derive(Clone, Copy, Debug)]
pub(in crate::platform) struct Copier;

#[cfg_attr(target_arch = "x86_64", expect(dead_code, reason = "only the tests' yardstick"))]
impl Copier {
    pub fn without_vectors() -> Self {
        Copier
    }

    #[cfg(feature = "hosted")]
    pub fn widest() -> Self {
        Copier
    }
}

impl Copier {
    pub fn read(self, from: Span<'_>, into: &mut [u8]) {
        let (shared, private) = (from.start(), into.as_mut_ptr());
        // SAFETY: each piece lies in both, and a word is aligned in the span.
        each_piece(from, into.len(), |at, piece| unsafe {
            let (shared, private) = (shared.add(at), private.add(at));
            match piece {
                Piece::Word => private.cast::<Word>().write_unaligned(load_word(shared.cast())),
                Piece::Byte => private.write(load_byte(shared)),
            }
        });
    }

    pub fn write(self, to: Span<'_>, bytes: &[u8]) {
        let (shared, private) = (to.start(), bytes.as_ptr());
        // SAFETY: as in `read`, and a span is interior-mutable.
        each_piece(to, bytes.len(), |at, piece| unsafe {
            let (shared, private) = (shared.add(at), private.add(at));
            match piece {
                Piece::Word => store_word(shared.cast(), private.cast::<Word>().read_unaligned()),
                Piece::Byte => store_byte(shared, private.read()),
            }
        });
    }
}

enum Piece {
    Word,
    Byte,
}

/// Cuts at most `len` bytes of `span` into aligned words and single bytes, and gives their offsets.
#[inline(always)]
fn each_piece(span: Span<'_>, len: usize, copy: impl Fn(usize, Piece)) {
    let (len, mut at) = (len.min(span.0.len()), 0);
    while at < len {
        if span.start().addr().wrapping_add(at).is_multiple_of(WORD) {
            while len - at >= WORD {
                copy(at, Piece::Word);
                at += WORD;
            }
        }
        if at < len {
            copy(at, Piece::Byte);
            at += 1;
        }
    }
}
