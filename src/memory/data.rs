//! A message's bytes, which may lie in two slices.

/// Bytes to send: a slice, or [`Parts`]. A program that sends only slices gets no code for parts.
pub trait Data: Copy {
    fn parts(&self) -> Parts<'_>;

    /// The first `len` bytes, or all if there are fewer, and the rest.
    fn divide(self, len: usize) -> (Self, Self);

    #[inline]
    fn size(self) -> usize {
        self.parts().head.len() + self.parts().body.len()
    }
}

impl Data for &[u8] {
    #[inline]
    fn parts(&self) -> Parts<'_> {
        Parts { head: &[], body: self }
    }

    #[inline]
    fn divide(self, len: usize) -> (Self, Self) {
        self.split_at(len.min(self.len()))
    }
}

/// Two slices that are sent as if they were joined.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a> {
    pub(crate) head: &'a [u8],
    pub(crate) body: &'a [u8],
}

impl Data for Parts<'_> {
    #[inline]
    fn parts(&self) -> Parts<'_> {
        *self
    }

    #[inline]
    fn divide(self, len: usize) -> (Self, Self) {
        let head = self.head.divide(len);
        let body = self.body.divide(len - head.0.len());
        (Parts { head: head.0, body: body.0 }, Parts { head: head.1, body: body.1 })
    }
}
