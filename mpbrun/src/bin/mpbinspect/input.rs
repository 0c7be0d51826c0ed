//! A file or a pipe of any length, read once through a small window.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use memchr::memmem::Finder;

/// `peek` gives at least so many bytes, which hold a printed line or the header of a ring.
pub const AHEAD: usize = 160;
const WINDOW: u64 = 64 << 10;

pub struct Input {
    /// Gives text that is marked as UTF-16 as UTF-8, and all other bytes as they are.
    reader: DecodeReaderBytes<File, Vec<u8>>,
    window: Vec<u8>,
    /// The bytes of the window that have been skipped.
    start: usize,
    left: Option<u64>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let about = path.metadata()?;
        ensure!(!about.file_type().is_char_device(), "a device has no end: save it to a file");
        let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(File::open(path)?);
        let left = about.is_file().then_some(about.len());
        Ok(Input { reader, window: Vec::new(), start: 0, left })
    }

    /// The number of bytes that have not been skipped. A pipe does not know it.
    pub fn left(&self) -> Option<u64> {
        self.left
    }

    /// The next bytes. They are fewer than [`AHEAD`] only at the end.
    pub fn peek(&mut self) -> io::Result<&[u8]> {
        if self.window.len() - self.start < AHEAD {
            self.window.drain(..self.start);
            self.start = 0;
            self.reader.by_ref().take(WINDOW).read_to_end(&mut self.window)?;
        }
        Ok(&self.window[self.start..])
    }

    /// Passes over `len` of the bytes that `peek` gave.
    pub fn skip(&mut self, len: usize) {
        self.start += len;
        self.left = self.left.map(|left| left.saturating_sub(len as u64));
    }

    /// Skips to the next `mark`, and says whether there is one.
    pub fn find(&mut self, mark: &Finder<'_>) -> io::Result<bool> {
        loop {
            let bytes = self.peek()?;
            match (mark.find(bytes), bytes.len()) {
                (Some(found), _) => {
                    self.skip(found);
                    return Ok(true);
                }
                (None, ..AHEAD) => return Ok(false),
                // A mark may begin in the last bytes.
                (None, len) => self.skip(len - mark.needle().len()),
            }
        }
    }

    /// Gives `take` the next `count` words in pieces, and returns how many there were.
    pub fn words(&mut self, count: usize, mut take: impl FnMut(&[[u8; 4]])) -> io::Result<usize> {
        let mut done = 0;
        loop {
            let words = self.peek()?.as_chunks().0;
            let len = words.len().min(count - done);
            if len == 0 {
                return Ok(done);
            }
            take(&words[..len]);
            self.skip(4 * len);
            done += len;
        }
    }
}
