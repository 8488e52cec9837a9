//! A text read a piece at a time, which keeps it in the processor's cache and out of memory.

use std::fs::File;
use std::io::Read;

use super::compressed::is_compressed;
use super::{Buffer, Input};
use crate::Result;

const PIECE_SIZE: u64 = 128 << 10;

impl Input {
    /// Hands `visit` the content in pieces, all but the last of which end with a line feed.
    pub(crate) fn read_pieces(
        &self,
        buffer: &mut Buffer,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.memory.is_some() {
            return visit(self.read(buffer)?);
        }
        let (file, text) = (File::open(&self.path)?, &mut buffer.stored);
        let read_more = |text: &mut Vec<u8>| {
            text.reserve(PIECE_SIZE as usize);
            (&file).take(PIECE_SIZE).read_to_end(text)
        };
        text.clear();
        let mut fresh = read_more(text)?;
        if is_compressed(text) {
            return visit(self.read(buffer)?);
        }
        while fresh > 0 {
            let known = text.len() - fresh;
            if let Some(last) = memchr::memrchr(b'\n', &text[known..]) {
                visit(&text[..=known + last])?;
                text.drain(..=known + last);
            }
            fresh = read_more(text)?;
        }
        visit(text)
    }
}
