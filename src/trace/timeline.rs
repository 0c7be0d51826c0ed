//! Rings as Chrome's trace JSON.
//!
//! Each end of a message is a slice with no length, to which its arrow is bound.

use core::cmp::Reverse;
use core::fmt;
use core::iter::Peekable;
use std::collections::BinaryHeap;
use std::io::{self, BufWriter, Write};
use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use super::arrows::{Arrows, End};
use super::ring::Ring;
use super::slot::{Kind, Slot, TIME_BITS};
use crate::platform::event::Message;

/// Writes the events in `rings` as Chrome's trace JSON, which Perfetto opens. Each ring is a track,
/// and a message of which both ends are there is an arrow.
///
/// The time that it takes is in proportion to the events, and its memory does not grow with them.
pub fn write_timeline(rings: &[Ring<'_>], out: impl Write) -> io::Result<()> {
    let firsts = rings.iter().filter_map(|ring| ring.slots().find(|it| !it.is(Kind::Name)));
    let origin = firsts.map(Slot::time).reduce(earlier).unwrap_or(0);
    let mut timeline =
        Timeline { json: Json { out: BufWriter::new(out), arrows: 0 }, arrows: Arrows::default() };
    timeline.json.begin(rings)?;
    let tracks = rings.iter().enumerate().map(|(index, ring)| Track {
        index,
        ring,
        slots: ring.slots().peekable(),
        origin,
        nanos: 0,
        open: 0,
    });
    let mut tracks: Vec<_> = tracks.collect();
    let mut turns = BinaryHeap::new();
    for track in &mut tracks {
        turns.extend(track.next_time().map(|nanos| Reverse((nanos, track.index))));
        timeline.json.introduce(track.index, rings, track.nanos)?;
    }
    let mut end = 0;
    while let Some(Reverse((nanos, index))) = turns.pop() {
        end = nanos;
        timeline.take_event(&mut tracks[index])?;
        turns.extend(tracks[index].next_time().map(|nanos| Reverse((nanos, index))));
    }
    let Timeline { mut json, arrows } = timeline;
    tracks.iter_mut().try_for_each(|track| track.cut_off(&mut json, end))?;
    arrows.into_rest().try_for_each(|end| json.message(end, None))?;
    json.out.write_all(b"\n]}\n")?;
    json.out.flush()
}

/// The ticks from `origin` to `time`, on a clock that wraps. `None` if it is before.
fn ticks_since(origin: u64, time: u64) -> Option<u64> {
    let ticks = time.wrapping_sub(origin) & ((1 << TIME_BITS) - 1);
    (ticks >> (TIME_BITS - 1) == 0).then_some(ticks)
}

fn earlier(one: u64, other: u64) -> u64 {
    if ticks_since(one, other).is_some() { one } else { other }
}

struct Track<'a, I: Iterator> {
    index: usize,
    ring: &'a Ring<'a>,
    slots: Peekable<I>,
    origin: u64,
    /// The time of its next event, or else of its last. It never goes back.
    nanos: u64,
    /// The spans and waits whose start is in the file, and whose end is not.
    open: u64,
}

impl<I: Iterator<Item = Slot>> Track<'_, I> {
    fn next_time(&mut self) -> Option<u64> {
        // Of a span that was dropped.
        while self.slots.next_if(|slot| slot.is(Kind::Name)).is_some() {}
        let ticks = ticks_since(self.origin, self.slots.peek()?.time());
        self.nanos = self.nanos.max(self.ring.to_nanos(ticks.unwrap_or(0)));
        Some(self.nanos)
    }

    fn name(&mut self, first: Slot) -> String {
        let mut bytes = vec![];
        bytes.extend(first.0[1].to_le_bytes());
        while bytes.len() < first.name_len()
            && let Some(Slot([_, words @ ..])) = self.slots.next_if(|slot| slot.is(Kind::Name))
        {
            bytes.extend(words.map(u32::to_le_bytes).as_flattened());
        }
        bytes.truncate(first.name_len());
        String::from_utf8_lossy(&bytes).into()
    }

    /// One whose start was dropped is passed over.
    fn close(&mut self, json: &mut Json<impl Write>, nanos: u64, rest: &str) -> io::Result<()> {
        let Some(open) = self.open.checked_sub(1) else { return Ok(()) };
        self.open = open;
        json.event('E', self.index, nanos, format_args!("{rest}"))
    }

    fn cut_off(&mut self, json: &mut Json<impl Write>, nanos: u64) -> io::Result<()> {
        (0..self.open).try_for_each(|_| self.close(json, nanos, r#","args":{"unfinished":true}"#))
    }
}

struct Timeline<W: Write> {
    json: Json<W>,
    arrows: Arrows,
}

impl<W: Write> Timeline<W> {
    fn take_event(&mut self, track: &mut Track<'_, impl Iterator<Item = Slot>>) -> io::Result<()> {
        let Some(slot) = track.slots.next() else { return Ok(()) };
        let (json, index, nanos, message) =
            (&mut self.json, track.index, track.nanos, slot.message());
        if slot.ends_wait() {
            track.close(json, nanos, "")?;
        }
        let (category, name) = match slot.kind() {
            Some(Kind::Call) => ("call", track.name(slot)),
            Some(Kind::Span) => ("user", track.name(slot)),
            Some(Kind::Copy) => ("copy", "copying".into()),
            Some(Kind::Sleep) => ("wait", "asleep".into()),
            Some(Kind::Wait) => ("wait", format!("waiting for rank {}", message.peer)),
            Some(Kind::WaitForAny) => ("wait", "waiting for any rank".into()),
            Some(Kind::End) => return track.close(json, nanos, ""),
            Some(Kind::Start) => return track.cut_off(json, nanos),
            Some(Kind::Full) => return json.instant(index, nanos, "lane full", "to", message.peer),
            Some(Kind::Doorbell) => {
                return json.instant(index, nanos, "doorbell", "to", message.peer);
            }
            Some(kind @ (Kind::Sent | Kind::Received)) => {
                let end = End { message, is_sent: kind == Kind::Sent, track: index, nanos };
                return self.take_end(track.ring, end);
            }
            Some(Kind::Name) | None => return Ok(()),
        };
        track.open += 1;
        let name = json_escape::escape_str(&name);
        json.event('B', index, nanos, format_args!(r#","cat":"{category}","name":"{name}""#))
    }

    fn take_end(&mut self, ring: &Ring<'_>, end: End) -> io::Result<()> {
        let (json, mut result) = (&mut self.json, Ok(()));
        let other = self.arrows.join(ring.rank(), end, |alone| {
            if result.is_ok() {
                result = json.message(alone, None);
            }
        });
        let Some(other) = other else { return result };
        let (sent, received) = if end.is_sent { (end, other) } else { (other, end) };
        json.arrows += 1;
        // A sender reads the clock once its message has left, so the receiver may be the quicker.
        json.message(End { nanos: sent.nanos.min(received.nanos), ..sent }, Some(json.arrows))?;
        result.and(json.message(received, Some(json.arrows)))
    }
}

struct Json<W: Write> {
    out: BufWriter<W>,
    arrows: u64,
}

impl<W: Write> Json<W> {
    fn begin(&mut self, rings: &[Ring<'_>]) -> io::Result<()> {
        let dropped = rings.iter().map(Ring::dropped).fold(0, u64::saturating_add);
        write!(self.out, r#"{{"displayTimeUnit":"ns","otherData":{{"dropped":{dropped}}},"#)?;
        writeln!(self.out, r#""traceEvents":["#)?;
        write!(self.out, r#"{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"mpb"}}}}"#)
    }

    fn introduce(&mut self, track: usize, rings: &[Ring<'_>], nanos: u64) -> io::Result<()> {
        let (rank, dropped) = (rings[track].rank(), rings[track].dropped());
        let name = match rings[..track].iter().rev().take_while(|it| it.rank() == rank).count() {
            0 => format!("rank {rank}"),
            thread => format!("rank {rank}, thread {thread}"),
        };
        self.event(
            'M',
            track,
            0,
            format_args!(r#","name":"thread_name","args":{{"name":"{name}"}}"#),
        )?;
        if dropped > 0 {
            self.instant(track, nanos, &format!("{dropped} events dropped"), "dropped", dropped)?;
        }
        Ok(())
    }

    fn event(
        &mut self,
        phase: char,
        track: usize,
        nanos: u64,
        rest: fmt::Arguments<'_>,
    ) -> io::Result<()> {
        // Perfetto shows this number after the name, where it must not pass for a rank.
        let (thread, micros, nanos) = (track + 1000, nanos / 1000, nanos % 1000);
        write!(
            self.out,
            ",\n{{\"ph\":\"{phase}\",\"pid\":1,\"tid\":{thread},\"ts\":{micros}.{nanos:03}{rest}}}"
        )
    }

    fn instant(
        &mut self,
        track: usize,
        nanos: u64,
        name: &str,
        key: &str,
        value: impl fmt::Display,
    ) -> io::Result<()> {
        let rest =
            format_args!(r#","s":"t","cat":"mark","name":"{name}","args":{{"{key}":{value}}}"#);
        self.event('i', track, nanos, rest)
    }

    fn message(&mut self, end: End, arrow: Option<u64>) -> io::Result<()> {
        let End { message: Message { peer, lane, tag, len, .. }, is_sent, track, nanos } = end;
        let args = format_args!(r#""args":{{"size":{len},"tag":{},"lane":{}}}"#, tag.0, lane.0);
        let (way, phase, binding) =
            if is_sent { ("to", 's', "") } else { ("from", 'f', r#""bp":"e","#) };
        let slice = format_args!(r#","dur":0,"cat":"message","name":"{way} rank {peer}",{args}"#);
        self.event('X', track, nanos, slice)?;
        let Some(id) = arrow else { return Ok(()) };
        self.event(
            phase,
            track,
            nanos,
            format_args!(r#","id":{id},"cat":"message","name":"message",{binding}{args}"#),
        )
    }
}
