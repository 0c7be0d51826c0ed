//! Merging streams of bytes into one without mixing their lines.

use std::io::{self, Write};

/// A line of up to this many bytes is written whole. A longer one is passed on in pieces, so that a
/// rank that never ends its line does not fill the launcher's memory.
pub const LONGEST_LINE: usize = 1 << 20;

/// What one stream has sent that has not been passed on.
pub struct Pending {
    /// Tells this stream from all others of its [`Merged`].
    stream: u64,
    prefix: String,
    bytes: Vec<u8>,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// Where the lines of several streams go.
pub struct Merged<W> {
    writer: W,
    streams: u64,
    /// The stream whose line was written last and has not ended.
    unfinished: Option<u64>,
}

impl<W: Write> Merged<W> {
    pub fn new(writer: W) -> Self {
        Merged { writer, streams: 0, unfinished: None }
    }

    /// Adds a stream, each of whose lines is to begin with `prefix`.
    pub fn stream(&mut self, prefix: String) -> Pending {
        self.streams += 1;
        Pending { stream: self.streams, prefix, bytes: Vec::new() }
    }

    /// Writes the lines that `bytes` complete, and keeps the rest.
    pub fn feed(&mut self, pending: &mut Pending, bytes: &[u8]) -> io::Result<()> {
        let end_of_lines = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let (lines, rest) = bytes.split_at(end_of_lines);
        if !lines.is_empty() {
            pending.bytes.extend_from_slice(lines);
            self.flush(pending)?;
        }
        pending.bytes.extend_from_slice(rest);
        if pending.bytes.len() > LONGEST_LINE { self.flush(pending) } else { Ok(()) }
    }

    /// Writes all that is pending. A line left unfinished is ended only if another stream cuts in.
    pub fn flush(&mut self, pending: &mut Pending) -> io::Result<()> {
        let mut text = Vec::with_capacity(pending.bytes.len());
        for line in std::mem::take(&mut pending.bytes).split_inclusive(|&byte| byte == b'\n') {
            if self.unfinished != Some(pending.stream) {
                text.extend(self.unfinished.map(|_| b'\n'));
                text.extend_from_slice(pending.prefix.as_bytes());
            }
            text.extend_from_slice(line);
            self.unfinished = (!line.ends_with(b"\n")).then_some(pending.stream);
        }
        self.writer.write_all(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds each piece to the stream that it names, and then ends both streams.
    fn merge(pieces: &[(usize, &[u8])]) -> Vec<u8> {
        let mut merged = Merged::new(Vec::new());
        let mut streams = ["a ", "b "].map(|prefix| merged.stream(prefix.into()));
        for &(stream, bytes) in pieces {
            merged.feed(&mut streams[stream], bytes).unwrap();
            assert!(streams[stream].bytes.len() <= LONGEST_LINE);
        }
        streams.iter_mut().for_each(|stream| merged.flush(stream).unwrap());
        merged.writer
    }

    #[test]
    fn a_line_waits_for_its_end() {
        let merged = merge(&[(0, b"o"), (1, b"\xff\n\nt"), (0, b"ne\n"), (1, b"wo\n")]);
        assert_eq!(merged, b"b \xff\nb \na one\nb two\n");
    }

    #[test]
    fn last_lines_without_an_end_stay_apart() {
        assert_eq!(merge(&[(0, b"one"), (1, b"two")]), b"a one\nb two");
    }

    #[test]
    fn the_longest_line_stays_whole() {
        let long = vec![b'x'; LONGEST_LINE];
        let merged = merge(&[(0, &long), (1, b"cut\n"), (0, b"\n")]);
        assert!(merged == [b"b cut\na ", &long[..], b"\n"].concat());
    }

    #[test]
    fn a_longer_line_is_broken_only_where_another_cuts_in() {
        let long = vec![b'x'; LONGEST_LINE + 1];
        let merged = merge(&[(0, &long), (0, &long), (1, b"cut\n"), (0, b"end\n")]);
        assert!(merged == [b"a ", &long[..], &long[..], b"\nb cut\na end\n"].concat());
    }
}
