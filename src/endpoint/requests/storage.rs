//! Where a set of requests keeps its tables.

use core::ops::DerefMut;

/// How many requests a set can hold.
pub trait Capacity {
    const LIMIT: usize;
    type Table<T>: DerefMut<Target = [T]> + Default;

    /// Adds an entry to a table that is below the limit.
    fn push<T>(table: &mut Self::Table<T>, entry: T);

    fn swap_remove<T>(table: &mut Self::Table<T>, index: usize);
}

/// Room for `N`, in place.
#[derive(Debug)]
pub struct Fixed<const N: usize>;

impl<const N: usize> Capacity for Fixed<N> {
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

/// As many as the heap has room for.
#[cfg(feature = "hosted")]
#[derive(Debug)]
pub struct Growing;

#[cfg(feature = "hosted")]
impl Capacity for Growing {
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
