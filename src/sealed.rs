//! Public names for bounds on private traits.

/// Declares a public trait that a type has if, and only if, it meets the bounds after `where`. Those are on a
/// trait `Sealed` in a private module of the given name.
macro_rules! sealed_trait {
    ($(#[$attribute:meta])* pub trait $name:ident $(: $parent:path)?; mod $module:ident where $($bounds:tt)*) => {
        $(#[$attribute])*
        pub trait $name: $($parent +)? $module::Sealed {}

        #[diagnostic::do_not_recommend]
        impl<T: $($parent +)? $module::Sealed> $name for T {}

        mod $module {
            use super::*;

            pub trait Sealed: $($bounds)* {}

            impl<T: $($bounds)*> Sealed for T {}
        }
    };
}

pub(crate) use sealed_trait;
