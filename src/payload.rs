//! What can be a message.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Plain data that can be sent: bytes, a `str`, numbers, arrays and slices of them, or a struct that derives
/// [`zerocopy`]'s `IntoBytes` and `Immutable`. `cargo add zerocopy --features derive` brings the derives.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as bytes",
    label = "not plain data",
    note = "in place of a tuple, send an array or a struct",
    note = "give a struct `#[repr(C)]`, and derive `FromBytes`, `IntoBytes` and `Immutable`, after `cargo add zerocopy --features derive`",
    note = "for a `Vec` or a `String`, send its slice; for enums and other types, use `mpb::tasks` or `mpb::spsc`"
)]
pub trait Sendable: IntoBytes + Immutable {}

#[diagnostic::do_not_recommend]
impl<T: IntoBytes + Immutable + ?Sized> Sendable for T {}

/// Plain data that can be received, as any bytes are a value of it: numbers, arrays and slices of them, or a struct
/// that derives [`zerocopy`]'s `FromBytes` and `IntoBytes`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received as bytes",
    label = "a peer could send bytes that are no value of this type",
    note = "in place of a `bool`, a `char` or an enum, receive a number and convert it; in place of a `str`, bytes",
    note = "in place of a tuple, receive an array or a struct",
    note = "give a struct `#[repr(C)]`, and derive `FromBytes`, `IntoBytes` and `Immutable`, after `cargo add zerocopy --features derive`"
)]
pub trait Receivable: FromBytes + IntoBytes {}

#[diagnostic::do_not_recommend]
impl<T: FromBytes + IntoBytes + ?Sized> Receivable for T {}
