//! Decodes what the cores of a guest log.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::Sender;

use defmt_decoder::{DecodeError, Frame, Table};

/// One message from a core.
#[derive(Clone)]
pub struct Line {
    /// Kernels put the core's number where defmt has its timestamp.
    pub core: String,
    pub is_error: bool,
    pub text: String,
}

impl Line {
    fn decoded(frame: &Frame) -> Line {
        Line {
            core: frame.display_timestamp().map_or("?".into(), |core| core.to_string()),
            is_error: frame.level().is_some_and(|level| level.as_str() == "error"),
            text: frame.display_message().to_string(),
        }
    }

    fn garbled() -> Line {
        Line { core: "?".into(), is_error: true, text: "logged a garbled frame".into() }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "core {}: {}", self.core, self.text)
    }
}

/// Sends on each line of `stream` until that ends. Without a table there are none.
pub fn decode(stream: impl Read, table: Option<Table>, lines: Sender<Line>) {
    let mut stream = BufReader::new(stream);
    // Firmware may print a banner first, as OpenSBI 1.5 does. Each frame starts with a zero.
    let _ = stream.skip_until(0);
    let mut decoder = table.as_ref().map(Table::new_stream_decoder);
    let mut bytes = [0; 4096];
    while let Ok(len @ 1..) = stream.read(&mut bytes) {
        let Some(decoder) = &mut decoder else { continue };
        decoder.received(&bytes[..len]);
        loop {
            let line = match decoder.decode() {
                Ok(frame) => Line::decoded(&frame),
                Err(DecodeError::Malformed) => Line::garbled(),
                Err(DecodeError::UnexpectedEof) => break,
            };
            if lines.send(line).is_err() {
                return;
            }
        }
    }
}
