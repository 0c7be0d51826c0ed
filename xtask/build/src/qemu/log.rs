//! Reads what the cores of a guest log.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::Sender;

/// One message from a core.
#[derive(Clone)]
pub struct Line {
    pub core: String,
    pub is_error: bool,
    pub text: String,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "core {}: {}", self.core, self.text)
    }
}

/// Sends on each message of `stream` until that ends. What firmware prints is passed over.
pub fn read(stream: impl Read, messages: Sender<Line>) {
    let lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
    let mut lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
    while let Some(line) = lines.next() {
        let Some((core, text)) = line.strip_prefix("core ").and_then(|it| it.split_once(": "))
        else {
            continue;
        };
        let mut message =
            Line { core: core.into(), is_error: text.starts_with("panicked"), text: text.into() };
        if message.is_error {
            message.text.extend(
                lines.by_ref().take_while(|more| !more.is_empty()).map(|more| format!("\n{more}")),
            );
        }
        if messages.send(message).is_err() {
            return;
        }
    }
}
