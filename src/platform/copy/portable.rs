//! Copies for any architecture: a machine word at a time where both sides allow, and else bytes.

use super::Span;
use super::scalar::{Word, load_byte, load_word, store_byte, store_word};

const WORD: usize = size_of::<Word>();

/// Whether one routine copies in both directions, to save code.
const IS_SYMMETRIC: bool = cfg!(all(for_size, target_arch = "arm", target_os = "none"));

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
        if IS_SYMMETRIC {
            // SAFETY: both have that many bytes.
            return unsafe { copy(shared, private, into.len().min(from.0.len())) };
        }
        // SAFETY: each piece lies in both, and a word is aligned as its access needs.
        each_piece(shared, private, into.len().min(from.0.len()), |at, piece| unsafe {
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
        if IS_SYMMETRIC {
            // SAFETY: as in `read`, and a span is interior-mutable.
            return unsafe { copy(private.cast_mut(), shared, bytes.len().min(to.0.len())) };
        }
        // SAFETY: as in `read`, and a span is interior-mutable.
        each_piece(shared, private, bytes.len().min(to.0.len()), |at, piece| unsafe {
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

/// Copies `len` bytes, each side of which may be the shared one. It needs words in assembly.
#[inline(never)]
unsafe fn copy(from: *mut u8, to: *mut u8, len: usize) {
    // SAFETY: each piece lies in both, and a word is aligned in both.
    each_piece(from, to, len, |at, piece| unsafe {
        match piece {
            Piece::Word => store_word(to.add(at).cast(), load_word(from.add(at).cast())),
            Piece::Byte => store_byte(to.add(at), load_byte(from.add(at))),
        }
    });
}

/// Cuts `len` bytes into aligned words and single bytes, and gives their offsets.
#[inline]
fn each_piece(shared: *const u8, private: *const u8, len: usize, copy: impl Fn(usize, Piece)) {
    let mut at = 0;
    if (shared.addr() | (private.addr() % align_of::<Private>())).is_multiple_of(WORD) {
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
