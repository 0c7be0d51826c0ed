//! A message's bytes, which may lie in two slices.

/// Two slices that are sent as if they were joined.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    pub(crate) head: &'a [u8],
    pub(crate) body: &'a [u8],
}

impl<'a> Parts<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.head.len() + self.body.len()
    }

    /// All the bytes, if they lie in one slice.
    #[inline]
    pub(crate) fn as_one(self) -> Option<&'a [u8]> {
        match self {
            Parts { head: [], body: all } | Parts { head: all, body: [] } => Some(all),
            _ => None,
        }
    }

    /// The first `len` bytes, or all if there are fewer, and the rest.
    #[inline]
    pub(crate) fn split_at(self, len: usize) -> (Parts<'a>, Parts<'a>) {
        let head = self.head.split_at(len.min(self.head.len()));
        let body = self.body.split_at((len - head.0.len()).min(self.body.len()));
        (Parts { head: head.0, body: body.0 }, Parts { head: head.1, body: body.1 })
    }
}

impl<'a> From<&'a [u8]> for Parts<'a> {
    #[inline]
    fn from(body: &'a [u8]) -> Self {
        Parts { head: &[], body }
    }
}
