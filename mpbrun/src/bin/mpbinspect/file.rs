//! A file of any size, a word at a time.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

const BLOCK: u64 = 4096;
/// A prime, so that the same block of many MPBs can be kept at once.
const BLOCKS: usize = 1021;

/// It reads rather than maps, as a fault would give each hole in shared memory a page.
pub struct Words {
    file: File,
    len: u64,
    /// Each with its number.
    blocks: RefCell<Vec<(u64, Vec<u8>)>>,
    error: Cell<Option<io::Error>>,
}

impl Words {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A named pipe is then refused, rather than waited for.
        let mut file =
            File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
        let len = file.seek(SeekFrom::End(0))?;
        Ok(Words {
            file,
            len,
            blocks: vec![(u64::MAX, Vec::new()); BLOCKS].into(),
            error: None.into(),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// 0 if it cannot be read, which `check` then reports.
    pub fn at(&self, offset: u64) -> u32 {
        let (mut blocks, wanted) = (self.blocks.borrow_mut(), offset / BLOCK);
        let (number, bytes) = &mut blocks[wanted as usize % BLOCKS];
        if *number != wanted {
            *number = wanted;
            bytes.clear();
            bytes.reserve(BLOCK as usize);
            let found = (&self.file).seek(SeekFrom::Start(wanted * BLOCK));
            if let Err(error) = found.and_then(|_| (&self.file).take(BLOCK).read_to_end(bytes)) {
                self.error.set(Some(error));
            }
        }
        bytes
            .as_chunks()
            .0
            .get((offset % BLOCK / 4) as usize)
            .copied()
            .map_or(0, u32::from_le_bytes)
    }

    pub fn check(&self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }
}
