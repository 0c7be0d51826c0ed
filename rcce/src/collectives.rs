//! Communicators, broadcasts and reductions.

use std::ffi::{c_char, c_double, c_float, c_int, c_long, c_void};

use mpb::zerocopy::{FromBytes, Immutable, IntoBytes};
use mpb::{Group, Rank};

use crate::arguments::{bytes, bytes_mut};
use crate::chip::CORES;
use crate::flag_table::Flag;
use crate::operations::{Answer, Operation};
use crate::session::{Session, call, within};
use crate::status::{Error, SUCCESS, Status, code};

const INITIALIZED: c_int = 45_328_976;
const FIRST_OP: c_int = 23_232_323;
const FIRST_TYPE: c_int = 63_636_363;

/// The bytes of each member that a reduction's root holds at a time.
const SEGMENT: usize = 64 << 10;

/// `RCCE_COMM`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Comm {
    size: c_int,
    my_rank: c_int,
    initialized: c_int,
    member: [c_int; CORES],
    flags: [Flag; 2],
}

impl Comm {
    pub const UNDEFINED: Comm = Comm {
        size: 0,
        my_rank: 0,
        initialized: -INITIALIZED,
        member: [0; CORES],
        flags: [Flag::NONE; 2],
    };

    pub fn of(members: impl Iterator<Item = Rank>, me: Rank) -> Comm {
        let mut comm = Comm { initialized: INITIALIZED, ..Comm::UNDEFINED };
        for member in members {
            comm.my_rank = if member == me { comm.size } else { comm.my_rank };
            comm.member[comm.size as usize] = member.0.into();
            comm.size += 1;
        }
        comm
    }

    fn members(&self) -> Status<&[c_int]> {
        let members = self.member.get(..self.size as usize);
        members.filter(|_| self.initialized == INITIALIZED).ok_or(Error::CommUndefined)
    }
}

impl Session {
    /// The members of `comm`, or with none of the world.
    pub fn group(&self, comm: Option<&Comm>) -> Status<Group> {
        let ranks = match comm {
            Some(comm) => {
                comm.members()?.iter().map(|&id| self.rank(id)).collect::<Status<Vec<_>>>()?
            }
            None => Rank::all(self.ranks).collect(),
        };
        let group = Group::new(ranks).ok().filter(|group| group.place_of(self.me).is_some());
        group.ok_or(Error::CommUndefined)
    }

    pub fn agreed(&self, result: Result<Answer, mpb::Error>) -> Status {
        if let Err(disagreement @ mpb::Error::Disagreement(..)) = result {
            self.complain(disagreement);
            return Err(Error::MessageLength);
        }
        self.must(result);
        Ok(())
    }

    fn broadcast(&mut self, group: &Group, root: c_int, data: &mut [u8]) -> Status {
        let root = root_of(group, root)?;
        let result =
            self.mpb.perform(Operation::Broadcast(group.members().into(), root), &[], data);
        self.agreed(result)
    }

    /// Gathers rather than reduces, as floating-point results depend on RCCE's order: the root's own
    /// value first, and then each other member's.
    fn reduce(
        &mut self,
        group: &Group,
        root: c_int,
        fold: Fold,
        values: &mut [u8],
    ) -> Status<bool> {
        let (place, root) = (root as usize, root_of(group, root)?);
        let is_root = root == self.me;
        let mut gathered = Vec::new();
        // Members that disagree on the length differ in a segment, as the last one is short.
        for start in (0..=values.len()).step_by(SEGMENT) {
            let end = values.len().min(start + SEGMENT);
            let mine = &mut values[start..end];
            gathered.resize(usize::from(is_root) * group.members().len() * mine.len(), 0u8);
            let result = self.mpb.perform(
                Operation::Gather(group.members().into(), root),
                mine,
                &mut gathered,
            );
            self.agreed(result)?;
            let others =
                gathered.chunks(mine.len().max(1)).enumerate().filter(|(other, _)| *other != place);
            others.for_each(|(_, theirs)| fold(mine, theirs));
        }
        Ok(is_root)
    }
}

fn root_of(group: &Group, place: c_int) -> Status<Rank> {
    group.members().get(place as usize).copied().ok_or(Error::Id)
}

/// Combines each element of the second slice into that of the first.
type Fold = fn(&mut [u8], &[u8]);

fn fold<T: FromBytes + IntoBytes + Immutable>(
    ours: &mut [u8],
    theirs: &[u8],
    combine: fn(T, T) -> T,
) {
    for (ours, theirs) in
        ours.chunks_exact_mut(size_of::<T>()).zip(theirs.chunks_exact(size_of::<T>()))
    {
        if let (Ok(a), Ok(b)) = (T::read_from_bytes(ours), T::read_from_bytes(theirs)) {
            ours.copy_from_slice(combine(a, b).as_bytes());
        }
    }
}

/// The size of a type, and its sum, minimum, maximum and product.
macro_rules! folds {
    ($type:ty, $sum:expr, $product:expr) => {
        (
            size_of::<$type>(),
            [
                |ours, theirs| fold::<$type>(ours, theirs, $sum),
                |ours, theirs| fold::<$type>(ours, theirs, |a, b| if a < b { a } else { b }),
                |ours, theirs| fold::<$type>(ours, theirs, |a, b| if a > b { a } else { b }),
                |ours, theirs| fold::<$type>(ours, theirs, $product),
            ],
        )
    };
}

const TYPES: [(usize, [Fold; 4]); 4] = [
    folds!(c_int, c_int::wrapping_add, c_int::wrapping_mul),
    folds!(c_long, c_long::wrapping_add, c_long::wrapping_mul),
    folds!(c_float, |a, b| a + b, |a, b| a * b),
    folds!(c_double, |a, b| a + b, |a, b| a * b),
];

/// With no `root`, all members get the result. `input` and `output` may be the same.
unsafe fn reduce(
    session: &mut Session,
    (input, output): (*const c_char, *mut c_char),
    [count, kind, op]: [c_int; 3],
    root: Option<c_int>,
    comm: &Comm,
) -> Status {
    let (size, folds) =
        TYPES.get(kind.wrapping_sub(FIRST_TYPE) as usize).ok_or(Error::IllegalType)?;
    let fold = *folds.get(op.wrapping_sub(FIRST_OP) as usize).ok_or(Error::IllegalOp)?;
    let len = usize::try_from(count).map_err(|_| Error::MessageLength)? * size;
    // SAFETY: the caller's promise.
    let (mut values, group) = (unsafe { bytes(input, len) }?.to_vec(), session.group(Some(comm))?);
    let is_root = session.reduce(&group, root.unwrap_or(0), fold, &mut values)?;
    if root.is_none() {
        session.broadcast(&group, 0, &mut values)?;
    }
    if is_root || root.is_none() {
        // SAFETY: the caller's promise.
        unsafe { bytes_mut(output, len) }?.copy_from_slice(&values);
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_reduce(
    input: *const c_char,
    output: *mut c_char,
    count: c_int,
    kind: c_int,
    op: c_int,
    root: c_int,
    comm: Comm,
) -> c_int {
    call("RCCE_reduce", |session| {
        // SAFETY: the caller's promise.
        unsafe { reduce(session, (input, output), [count, kind, op], Some(root), &comm) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_allreduce(
    input: *const c_char,
    output: *mut c_char,
    count: c_int,
    kind: c_int,
    op: c_int,
    comm: Comm,
) -> c_int {
    call("RCCE_allreduce", |session| {
        // SAFETY: the caller's promise.
        unsafe { reduce(session, (input, output), [count, kind, op], None, &comm) }
    })
}

/// The broadcasts: with no root from this rank, and with no communicator to the world.
macro_rules! broadcasts {
    ($($name:ident($($parameter:ident: $type:ty),*) => $root:expr, $comm:expr;)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(data: *mut c_char, len: usize, $($parameter: $type),*) -> c_int {
            call(stringify!($name), |session| {
                let root: Option<c_int> = $root;
                // SAFETY: the caller's promise.
                let (group, data) = (session.group($comm)?, unsafe { bytes_mut(data, len) }?);
                session.broadcast(&group, root.unwrap_or(session.me.0.into()), data)
            })
        })*
    };
}

broadcasts! {
    RCCE_bcast(root: c_int, comm: Comm) => Some(root), Some(&comm);
    iRCCE_bcast(root: c_int, comm: Comm) => Some(root), Some(&comm);
    iRCCE_mcast(root: c_int) => Some(root), None;
    iRCCE_mrecv(root: c_int) => Some(root), None;
    iRCCE_msend() => None, None;
    RCCE_recv_mcast(root: c_int) => Some(root), None;
    RCCE_send_mcast() => None, None;
}

type Color = unsafe extern "C" fn(c_int, *mut c_void) -> c_int;

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_comm_split(
    color: Option<Color>,
    aux: *mut c_void,
    result: Option<&mut Comm>,
) -> c_int {
    let (Some(color), Some(result)) = (color, result) else { return Error::CommUndefined.report() };
    // Programs count on the barrier.
    let met = within("RCCE_comm_split", |session| {
        session.barrier(None).map(|()| (session.me, session.ranks))
    });
    let Ok((me, ranks)) = met else { return code(met.map(drop)) };
    // SAFETY: the caller's promise. The session is not locked, so the function may call this library.
    let color = |rank: Rank| unsafe { color(rank.0.into(), aux) };
    let mine = color(me);
    *result = Comm::of(Rank::all(ranks).filter(|&rank| rank == me || color(rank) == mine), me);
    SUCCESS
}

fn tell(comm: &Comm, field: c_int, into: Option<&mut c_int>) -> c_int {
    code(comm.members().and(into.ok_or(Error::ValUndefined)).map(|into| *into = field))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_comm_size(comm: Comm, size: Option<&mut c_int>) -> c_int {
    tell(&comm, comm.size, size)
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_comm_rank(comm: Comm, rank: Option<&mut c_int>) -> c_int {
    tell(&comm, comm.my_rank, rank)
}

/// A communicator holds nothing that needs freeing.
#[unsafe(no_mangle)]
extern "C" fn RCCE_comm_free(comm: Option<&Comm>) -> c_int {
    code(comm.ok_or(Error::CommUndefined).and_then(Comm::members).map(drop))
}
