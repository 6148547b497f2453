//! Merges sorted streams of packed records: the runs of a sort, or the layers of a snapshot.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::io;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::packed;
use crate::record::Record;

pub trait Stream: Send + Sync {
    /// Appends the next bytes to `buffer`. False at the end.
    fn more(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool>;
}

pub struct Merge {
    heap: BinaryHeap<Run>,
    latest_only: bool,
    last: Vec<u8>,
}

impl Merge {
    /// The oldest stream comes first.
    pub fn new(streams: impl Iterator<Item = Box<dyn Stream>>, latest_only: bool) -> Result<Self> {
        let mut heap = BinaryHeap::new();
        for (index, stream) in streams.enumerate() {
            // Of equal keys the newest must come first if it is to win, and else the oldest.
            let rank = if latest_only { usize::MAX - index } else { index };
            let mut run = Run { rank, stream, buffer: Vec::new(), current: 0..0, key: 0..0 };
            if run.advance()? {
                heap.push(run);
            }
        }
        Ok(Merge { heap, latest_only, last: Vec::new() })
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        while let Some(mut run) = self.heap.peek_mut() {
            let order = if self.last.is_empty() { Ordering::Less } else { packed::key_at(&self.last).cmp(run.key()) };
            if order.is_gt() {
                return Err(Error::Malformed("its keys are out of order"));
            }
            let is_superseded = self.latest_only && order.is_eq();
            if !is_superseded {
                self.last.clear();
                self.last.extend_from_slice(&run.buffer[run.current.clone()]);
            }
            if !run.advance()? {
                PeekMut::pop(run);
            }
            if !is_superseded {
                return Ok(Some(packed::unpack(&self.last)));
            }
        }
        Ok(None)
    }
}

/// A stream, and the record of it that is next.
struct Run {
    rank: usize,
    stream: Box<dyn Stream>,
    buffer: Vec<u8>,
    current: Range<usize>,
    key: Range<usize>,
}

impl Run {
    fn key(&self) -> &[u8] {
        &self.buffer[self.key.clone()]
    }

    /// Whether there was another record. Until there is, the key is empty, so that the heap can always compare it.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        (self.current.start, self.key) = (self.current.end, 0..0);
        if !self.fill(1)? {
            return Ok(false);
        }
        self.require(packed::HEADER)?;
        let size = packed::size_at(&self.buffer[self.current.start..]);
        if size > packed::LARGEST {
            return Err(Error::Malformed("a record is larger than 256 MiB"));
        }
        self.require(size)?;
        let (start, key_size) = (self.current.start, packed::key_at(&self.buffer[self.current.start..]).len());
        self.current.end = start + size;
        self.key = start + packed::HEADER..start + packed::HEADER + key_size;
        Ok(true)
    }

    fn require(&mut self, needed: usize) -> Result<()> {
        self.fill(needed)?.then_some(()).ok_or(Error::Malformed("it ends inside a record"))
    }

    #[inline]
    fn fill(&mut self, needed: usize) -> io::Result<bool> {
        while self.buffer.len() - self.current.start < needed {
            self.buffer.drain(..self.current.start);
            self.current = 0..0;
            if !self.stream.more(&mut self.buffer)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Reversed, as the heap gives its largest first.
impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.key(), other.rank).cmp(&(self.key(), self.rank))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}
