//! The types whose layout two images can compare.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::fingerprint::Fingerprint;

/// Plain data whose layout is known by a hash: numbers, arrays, and each struct that is listed in
/// [`fixed_layout!`](crate::fixed_layout).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass between two images",
    note = "derive zerocopy's `FromBytes`, `IntoBytes` and `Immutable`, and list its fields in `mpb::fixed_layout!`",
    note = "in place of a `bool`, an enum or a `usize`, use a number of a fixed size"
)]
pub trait FixedLayout: FromBytes + IntoBytes + Immutable {
    /// A hash of each field's name, offset and type.
    const LAYOUT: u64;
}

macro_rules! by_name {
    ($($type:ty),*) => {
        $(impl FixedLayout for $type {
            const LAYOUT: u64 = Fingerprint::EMPTY.text(stringify!($type)).0;
        })*
    };
}

by_name!((), u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);

impl<T: FixedLayout, const N: usize> FixedLayout for [T; N] {
    const LAYOUT: u64 = Fingerprint(T::LAYOUT).number(N).0;
}

/// The hash of one field. The function only names the field's type.
#[doc(hidden)]
pub const fn of_field<S, F: FixedLayout>(name: &str, offset: usize, _: fn(S) -> F) -> u64 {
    Fingerprint(F::LAYOUT).text(name).number(offset).0
}

/// Lets a struct pass [between two images](crate::spsc::duplex). It lists all the fields, in any order.
///
/// Images that have laid the struct out differently then get an error, and no wrong value. Give it `#[repr(C)]`,
/// so that they never do.
///
/// ```
/// #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
/// #[repr(C)]
/// struct Reading {
///     sensor: u32,
///     value: f32,
/// }
/// mpb::fixed_layout!(Reading { sensor, value });
/// ```
#[macro_export]
macro_rules! fixed_layout {
    ($type:ident { $($field:tt),* $(,)? }) => {
        impl $crate::spsc::duplex::FixedLayout for $type {
            const LAYOUT: u64 = {
                let _lists_every_field = |it: $type| $type { $($field: it.$field),* };
                1_u64 $(.wrapping_add($crate::spsc::duplex::of_field(
                    stringify!($field),
                    ::core::mem::offset_of!($type, $field),
                    |it: $type| it.$field,
                )))*
            };
        }
    };
}
