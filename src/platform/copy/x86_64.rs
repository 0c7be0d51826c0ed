//! Copies for x86_64.

use core::arch::asm;
use core::arch::x86_64::__cpuid;
use core::sync::atomic::AtomicU32;

use super::Span;

const CACHE_LINE: usize = 64;

/// Below this, starting `rep movsb` costs more than it saves.
const STRING_MOVE_MIN: usize = 256;

/// From here on, a write is worth a trip through memory. No record of a default box is as long.
#[cfg(feature = "hosted")]
const STREAMING_MIN: usize = 8 << 10;

/// The instructions that this core may copy with.
#[derive(Clone, Copy, Debug)]
pub(in crate::platform) struct Copier {
    bulk: Bulk,
    has_prefetchw: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bulk {
    /// Touches no vector register, so a kernel need not save any.
    StringMove,
    #[cfg(feature = "hosted")]
    Avx,
    #[cfg(feature = "hosted")]
    Avx512,
    /// As `Avx`, but long writes pass the caches by. AMD's cores fetch from memory faster than from
    /// each other, several times so between dies.
    #[cfg(feature = "hosted")]
    Streaming,
}

impl Copier {
    pub const PLAIN: Copier = Copier { bulk: Bulk::StringMove, has_prefetchw: false };

    pub fn without_vectors() -> Self {
        // Every x86_64 CPU has this leaf, which is where it reports long mode.
        let has_prefetchw = __cpuid(0x8000_0001).ecx & (1 << 8) != 0;
        Copier { bulk: Bulk::StringMove, has_prefetchw }
    }

    #[cfg(feature = "hosted")]
    pub fn widest() -> Self {
        let vendor = __cpuid(0);
        let is_amd = [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).as_flattened()
            == b"AuthenticAMD";
        let paying = Self::available().filter(|copier| is_amd || copier.bulk != Bulk::Streaming);
        paying.last().unwrap_or_else(Self::without_vectors)
    }

    /// Every variant that this CPU can run, the plainest first.
    #[cfg(feature = "hosted")]
    pub fn available() -> impl Iterator<Item = Self> {
        let plain = Self::without_vectors();
        [
            (Bulk::StringMove, true),
            (Bulk::Avx, std::is_x86_feature_detected!("avx")),
            (Bulk::Avx512, std::is_x86_feature_detected!("avx512f")),
            (Bulk::Streaming, std::is_x86_feature_detected!("avx")),
        ]
        .into_iter()
        .filter_map(move |(bulk, present)| present.then_some(Copier { bulk, ..plain }))
    }

    #[cfg_attr(for_speed, inline(always))]
    pub fn read(self, from: Span<'_>, into: &mut [u8]) {
        let len = from.0.len().min(into.len());
        // SAFETY: both hold `len` bytes, and a `&mut` overlaps nothing.
        unsafe { self.copy(from.start(), into.as_mut_ptr(), len) }
    }

    #[cfg_attr(for_speed, inline(always))]
    pub fn write(self, to: Span<'_>, bytes: &[u8]) {
        let len = to.0.len().min(bytes.len());
        let (from, to) = (bytes.as_ptr(), to.start());
        // SAFETY: both hold `len` bytes. `to` is interior-mutable, so no `&[u8]` overlaps it.
        unsafe {
            #[cfg(feature = "hosted")]
            if len >= STREAMING_MIN && self.bulk == Bulk::Streaming {
                return by_streaming(from, to, len);
            }
            self.copy(from, to, len)
        }
    }

    #[inline]
    pub fn prepare_to_write(self, at: *const AtomicU32) {
        if self.has_prefetchw {
            // SAFETY: the CPU has the instruction, which never faults and changes nothing that code
            // can see.
            unsafe {
                asm!("prefetchw [{}]", in(reg) at.addr(), options(nostack, preserves_flags, nomem))
            };
        }
    }

    #[inline]
    pub fn prepare_to_read(self, at: *const AtomicU32) {
        // SAFETY: as in `prepare_to_write`. It uses no vector register, so it works with SSE off.
        unsafe {
            asm!("prefetcht0 [{}]", in(reg) at.addr(), options(nostack, preserves_flags, nomem))
        };
    }

    /// # Safety
    /// `from` must be readable and `to` writable for `len` bytes, and they must not overlap.
    #[cfg_attr(for_speed, inline(always))]
    unsafe fn copy(self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise, with each length that the callee needs checked here.
        unsafe {
            match len {
                0 => {}
                8 => by_quadword(from, to),
                9..=16 => by_two_quadwords(from, to, len),
                24 => by_three_quadwords(from, to),
                17..=CACHE_LINE => by_quadwords(from, to, len),
                1..8 => by_bytes(from, to, len),
                _ => self.copy_long(from, to, len),
            }
        }
    }

    /// # Safety
    /// As for `copy`, with `len` more than a cache line.
    unsafe fn copy_long(self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise; `available` hands out only variants that the CPU has.
        unsafe {
            match self.bulk {
                #[cfg(feature = "hosted")]
                Bulk::Avx | Bulk::Streaming => by_avx(from, to, len),
                #[cfg(feature = "hosted")]
                Bulk::Avx512 => by_avx512(from, to, len),
                Bulk::StringMove if len < STRING_MOVE_MIN => by_quadwords(from, to, len),
                Bulk::StringMove => by_string_move(from, to, len),
            }
        }
    }
}

/// Copies `$len >= $width` bytes, `$width` at a time. The last step overlaps the one before it.
///
/// Only that step's address depends on the length, so the others can start before it is known.
macro_rules! copy_loop {
    ($from:expr, $to:expr, $len:expr, $width:literal, [$($step:literal),+], $last:literal, $($scratch:tt)+) => {
        asm!(
            "2:",
            $($step,)+
            "add {at}, {width}",
            "cmp {at}, {end}",
            "jb 2b",
            "mov {at}, {end}",
            $($step,)+
            $last,
            from = in(reg) $from,
            to = in(reg) $to,
            end = in(reg) $len - $width,
            at = inout(reg) 0usize => _,
            width = const $width,
            $($scratch)+,
            options(nostack),
        )
    };
}

#[inline]
unsafe fn by_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`, with `len >= 1`.
    unsafe {
        copy_loop!(from, to, len, 1, ["mov {v}, [{from} + {at}]", "mov [{to} + {at}], {v}"], "", v = out(reg_byte) _);
    }
}

#[inline]
unsafe fn by_quadword(from: *const u8, to: *mut u8) {
    let value: u64;
    // SAFETY: as for `Copier::copy`, with a length of 8.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) value, in(reg) from, options(nostack, preserves_flags, readonly));
        asm!("mov [{}], {}", in(reg) to, in(reg) value, options(nostack, preserves_flags));
    }
}

#[inline]
unsafe fn by_two_quadwords(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`, with `len` from 8 to 16.
    unsafe {
        asm!(
            "mov {v}, [{from}]",
            "mov [{to}], {v}",
            "mov {v}, [{from} + {len} - 8]",
            "mov [{to} + {len} - 8], {v}",
            from = in(reg) from,
            to = in(reg) to,
            len = in(reg) len,
            v = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
}

#[inline]
unsafe fn by_three_quadwords(from: *const u8, to: *mut u8) {
    // SAFETY: as for `Copier::copy`, with a length of 24.
    unsafe {
        asm!(
            ".irp at, 0, 8, 16",
            "mov {v}, [{from} + \\at]",
            "mov [{to} + \\at], {v}",
            ".endr",
            from = in(reg) from,
            to = in(reg) to,
            v = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
}

#[inline]
unsafe fn by_quadwords(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`, with `len >= 8`.
    unsafe {
        copy_loop!(from, to, len, 8, ["mov {v}, [{from} + {at}]", "mov [{to} + {at}], {v}"], "", v = out(reg) _);
    }
}

#[inline]
unsafe fn by_string_move(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`. Rust keeps the direction flag clear. The stores of a string
    // move are ordered before later stores, so a flag may follow them.
    unsafe {
        asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _, options(nostack, preserves_flags));
    }
}

/// Copies a cache line at a time, through two AVX registers.
#[cfg(feature = "hosted")]
macro_rules! avx_loop {
    ($from:expr, $to:expr, $len:expr, [$($store:literal),+], $last:literal) => {
        copy_loop!(
            $from, $to, $len, 64,
            ["vmovups ymm0, [{from} + {at}]", "vmovups ymm1, [{from} + {at} + 32]", $($store),+],
            $last,
            out("ymm0") _, out("ymm1") _, out("ymm2") _, out("ymm3") _,
            out("ymm4") _, out("ymm5") _, out("ymm6") _, out("ymm7") _,
            out("ymm8") _, out("ymm9") _, out("ymm10") _, out("ymm11") _,
            out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _
        )
    };
}

#[cfg(feature = "hosted")]
#[target_feature(enable = "avx")]
unsafe fn by_avx(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`, with `len >= 64`.
    unsafe {
        avx_loop!(
            from,
            to,
            len,
            ["vmovups [{to} + {at}], ymm0", "vmovups [{to} + {at} + 32], ymm1"],
            "vzeroupper"
        );
    }
}

#[cfg(feature = "hosted")]
#[target_feature(enable = "avx")]
unsafe fn by_streaming(from: *const u8, to: *mut u8, len: usize) {
    let head = to.addr().wrapping_neg() % CACHE_LINE;
    let (lines, tail) = ((len - head) & !(CACHE_LINE - 1), (len - head) % CACHE_LINE);
    // SAFETY: as for `Copier::copy`, with `len >= 128`. The streaming stores are aligned, and the
    // `sfence` puts them before the flag that follows, which a release store alone would not.
    unsafe {
        avx_loop!(
            from.add(head),
            to.add(head),
            lines,
            ["vmovntps [{to} + {at}], ymm0", "vmovntps [{to} + {at} + 32], ymm1"],
            "sfence; vzeroupper"
        );
        for (ragged, at) in [(head, 0), (tail, len - CACHE_LINE)] {
            if ragged > 0 {
                by_avx(from.add(at), to.add(at), CACHE_LINE);
            }
        }
    }
}

#[cfg(feature = "hosted")]
#[target_feature(enable = "avx512f")]
unsafe fn by_avx512(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as for `Copier::copy`, with `len >= 64`. SSE code cannot reach `zmm16`, so it needs
    // no `vzeroupper`.
    unsafe {
        copy_loop!(from, to, len, 64, ["vmovups zmm16, [{from} + {at}]", "vmovups [{to} + {at}], zmm16"], "", out("zmm16") _);
    }
}
