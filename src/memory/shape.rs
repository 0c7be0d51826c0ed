//! A geometry that is a value, or one that is a type and so known to the compiler.

use core::marker::PhantomData;
use core::ops::Deref;

use self::LayOut as Sealed;
use super::geometry::Geometry;
use super::layout::Layout;
use crate::GeometryError;

/// A [`Geometry`] as a type. Attach with a value of that type in the geometry's place, and the
/// compiler works out the layout: the code is smaller, and the endpoint need not store it.
///
/// ```
/// use core::time::Duration;
/// use mpb::{Error, FixedGeometry, Geometry, Mpbs, Port, Rank, Tag};
///
/// struct Pair;
///
/// impl FixedGeometry for Pair {
///     const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(1024).with_services(&[]);
/// }
///
/// static MPBS: Mpbs<{ Pair::GEOMETRY.bytes() }, { Pair::GEOMETRY.channels() }> = Mpbs::new();
///
/// fn core_main(rank: Rank, port: impl Port) -> Result<(), Error> {
///     let mut ep = MPBS.attach(Pair, rank, port, Duration::MAX)?;
///     ep.send(rank.next(2), Tag(0), b"hello")
/// }
/// ```
///
/// Its peers may attach with the same geometry as a value. Attaching with one that cannot be laid
/// out does not build; [`Geometry::check`] says why.
///
/// ```compile_fail,E0080
/// # use mpb::{FixedGeometry, Geometry, Mpbs, Rank};
/// # struct Still;
/// # impl mpb::Port for Still {
/// #     fn now(&self) -> mpb::Instant { mpb::Instant::from_nanos(0) }
/// # }
/// struct Cramped;
///
/// impl FixedGeometry for Cramped {
///     const GEOMETRY: Geometry = Geometry::scc(1).with_mpb_size(64);
/// }
///
/// let _ = Mpbs::<8192, 4>::new().attach(Cramped, Rank(0), Still, core::time::Duration::ZERO);
/// ```
///
/// Nor does attaching to a static that is too small for the geometry:
///
/// ```compile_fail,E0080
/// # use mpb::{FixedGeometry, Geometry, Mpbs, Rank};
/// # struct Still;
/// # impl mpb::Port for Still {
/// #     fn now(&self) -> mpb::Instant { mpb::Instant::from_nanos(0) }
/// # }
/// struct Two;
///
/// impl FixedGeometry for Two {
///     const GEOMETRY: Geometry = Geometry::scc(2);
/// }
///
/// static MPBS: Mpbs<{ Geometry::scc(1).bytes() }, { Geometry::scc(1).channels() }> = Mpbs::new();
/// let _ = MPBS.join(Two, Rank(0), Still);
/// ```
pub trait FixedGeometry: Sized {
    /// The geometry that this type stands for.
    const GEOMETRY: Geometry;
}

/// A [`Geometry`] or a [`FixedGeometry`]. It cannot be implemented in any other way.
pub trait Shape: Sealed {}

#[diagnostic::do_not_recommend]
impl<S: Sealed> Shape for S {}

/// What the two kinds of geometry differ in: where the layout is kept.
pub trait LayOut {
    type Layout: KeptLayout + Clone + Send;

    const FIXED: Option<Geometry> = None;

    fn geometry(&self) -> Geometry;

    fn lay_out(&self) -> Result<Self::Layout, GeometryError>;
}

pub trait KeptLayout: Deref<Target = Layout> {
    /// The lines in each ring, if the compiler knows that they are the same on all lanes.
    const COMMON_DEPTH: Option<u32> = None;
}

impl KeptLayout for Stored {}

impl<F: FixedGeometry> KeptLayout for Constant<F> {
    const COMMON_DEPTH: Option<u32> = match Layout::of(F::GEOMETRY) {
        Ok(layout) => layout.common_depth(),
        Err(_) => None,
    };
}

impl LayOut for Geometry {
    type Layout = Stored;

    #[inline]
    fn geometry(&self) -> Geometry {
        *self
    }

    #[inline]
    fn lay_out(&self) -> Result<Stored, GeometryError> {
        Layout::of(*self).map(Stored)
    }
}

impl<F: FixedGeometry> LayOut for F {
    type Layout = Constant<F>;

    const FIXED: Option<Geometry> = Some(F::GEOMETRY);

    #[inline]
    fn geometry(&self) -> Geometry {
        F::GEOMETRY
    }

    #[inline]
    fn lay_out(&self) -> Result<Constant<F>, GeometryError> {
        Ok(Constant(PhantomData))
    }
}

#[derive(Clone, Debug)]
pub struct Stored(Layout);

impl Deref for Stored {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.0
    }
}

#[derive(Debug)]
pub struct Constant<F>(PhantomData<fn() -> F>);

impl<F> Clone for Constant<F> {
    fn clone(&self) -> Self {
        Constant(PhantomData)
    }
}

impl<F: FixedGeometry> Deref for Constant<F> {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &const {
            match Layout::of(F::GEOMETRY) {
                Ok(layout) => layout,
                Err(_) => panic!("this geometry cannot be laid out; `Geometry::check` says why"),
            }
        }
    }
}
