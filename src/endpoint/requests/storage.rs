//! Where a set of requests keeps its tables.

use core::ops::DerefMut;

use super::slots::Request;

/// How many requests a set can hold: `[Request; N]`.
pub trait Capacity {
    #[doc(hidden)]
    const LIMIT: usize;
    #[doc(hidden)]
    type Table<T>: DerefMut<Target = [T]> + Default;

    /// Adds an entry to a table that is below the limit.
    #[doc(hidden)]
    fn push<T>(table: &mut Self::Table<T>, entry: T);

    #[doc(hidden)]
    fn swap_remove<T>(table: &mut Self::Table<T>, index: usize);
}

impl<const N: usize> Capacity for [Request; N] {
    const LIMIT: usize = N;
    type Table<T> = heapless::Vec<T, N>;

    #[inline]
    fn push<T>(table: &mut Self::Table<T>, entry: T) {
        let pushed = table.push(entry);
        debug_assert!(pushed.is_ok());
    }

    #[inline]
    fn swap_remove<T>(table: &mut Self::Table<T>, index: usize) {
        // Its own `swap_remove` would bring `memmove`.
        if let Some((last, others)) = table.split_last_mut()
            && let Some(entry) = others.get_mut(index)
        {
            core::mem::swap(entry, last);
        }
        table.pop();
    }
}

#[cfg(feature = "hosted")]
impl Capacity for std::vec::Vec<Request> {
    const LIMIT: usize = usize::MAX;
    type Table<T> = std::vec::Vec<T>;

    #[inline]
    fn push<T>(table: &mut Self::Table<T>, entry: T) {
        table.push(entry);
    }

    #[inline]
    fn swap_remove<T>(table: &mut Self::Table<T>, index: usize) {
        table.swap_remove(index);
    }
}
