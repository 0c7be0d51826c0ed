//! The ways in which values are combined.

use core::cmp::Ordering;
use core::ops::{Add as _, BitAnd as _, BitOr as _, BitXor as _, Mul as _};

use crate::{Receivable, Sendable};

use super::call::Signature;

/// A way to combine two values: [`Sum`], [`Product`], [`Min`], [`Max`], [`BitAnd`], [`BitOr`],
/// [`BitXor`], or any `FnMut(T, T) -> T`.
///
/// A `T` has from 1 to 512 bytes, or the call does not compile.
///
/// It must be associative, but need not be commutative: operands keep the order of the members.
/// How they are grouped depends only on the number of members and the size of the input, so a
/// floating-point result has the same bits on every rank and in every run.
pub trait Reduction<T> {
    /// What the members compare. Functions cannot be compared, so only the size of `T` is.
    #[doc(hidden)]
    const SIGNATURE: Signature = Signature::of_function(size_of::<T>());

    /// Combines the value of some members with that of the members that follow them.
    fn combine(&mut self, earlier: T, later: T) -> T;
}

impl<T, F: FnMut(T, T) -> T> Reduction<T> for F {
    #[inline]
    fn combine(&mut self, earlier: T, later: T) -> T {
        self(earlier, later)
    }
}

/// Combines each element of `later` into that of `earlier`. Neither need be aligned.
#[inline]
pub(super) fn fold<T: Sendable + Receivable + Copy>(
    reduction: &mut impl Reduction<T>,
    earlier: &mut [u8],
    later: &[u8],
) {
    let size = size_of::<T>();
    for (earlier, later) in earlier.chunks_exact_mut(size).zip(later.chunks_exact(size)) {
        if let (Ok(a), Ok(b)) = (T::read_from_bytes(earlier), T::read_from_bytes(later)) {
            earlier.copy_from_slice(reduction.combine(a, b).as_bytes());
        }
    }
}

/// Folds other elements into those of a result. The others are the earlier if they are `Less`.
pub(super) type Fold<'f> = &'f mut dyn FnMut(&mut [u8], &[u8], Ordering);

#[inline]
pub(super) fn folding<T: Sendable + Receivable + Copy>(
    mut reduction: impl Reduction<T>,
) -> impl FnMut(&mut [u8], &[u8], Ordering) {
    move |result, others, order| match order {
        Ordering::Less => {
            fold(&mut |later, earlier| reduction.combine(earlier, later), result, others)
        }
        _ => fold(&mut reduction, result, others),
    }
}

macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident),*) => {
        enum Operator {
            $($name),*
        }

        $($(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;)*
    };
}

operators! {
    /// Adds numbers. Integers wrap.
    Sum,
    /// Multiplies numbers. Integers wrap.
    Product,
    /// Takes the least number. A NaN loses to any other.
    Min,
    /// Takes the greatest number. A NaN loses to any other.
    Max,
    /// Keeps the bits that all the integers have.
    BitAnd,
    /// Keeps the bits that any of the integers has.
    BitOr,
    /// Keeps the bits that an odd number of the integers have.
    BitXor
}

/// Gives the numbers of one family the same operators.
macro_rules! reductions {
    ($family:literal: $($number:ty),* => $operators:tt) => {
        $(reductions!($family, $number, $operators);)*
    };
    ($family:literal, $number:ty, { $($operator:ident: $combine:path),* }) => {
        $(impl Reduction<$number> for $operator {
            const SIGNATURE: Signature =
                Signature::of_operator(Operator::$operator as u16, $family, size_of::<$number>());

            #[inline]
            fn combine(&mut self, earlier: $number, later: $number) -> $number {
                type Number = $number;
                $combine(earlier, later)
            }
        })*
    };
}

macro_rules! integer_reductions {
    ($family:literal: $($number:ty),*) => {
        reductions!($family: $($number),* => {
            Sum: Number::wrapping_add, Product: Number::wrapping_mul, Min: Number::min,
            Max: Number::max, BitAnd: Number::bitand, BitOr: Number::bitor, BitXor: Number::bitxor
        });
    };
}

integer_reductions!(0: u8, u16, u32, u64, u128, usize);
integer_reductions!(1: i8, i16, i32, i64, i128, isize);
reductions!(2: f32, f64 => {
    Sum: Number::add, Product: Number::mul, Min: Number::min, Max: Number::max
});
