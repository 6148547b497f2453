//! An external merge sort.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::arena::Arena;
use crate::packed;
use crate::record::{Record, GROUP};

/// Whatever exceeds the memory goes to one unnamed file, which no crash can leave behind.
pub struct Sorter {
    arena: Arena,
    scratch: PathBuf,
    memory: usize,
    latest_only: bool,
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn new(scratch: PathBuf, memory: usize, latest_only: bool) -> io::Result<Self> {
        Ok(Sorter {
            arena: Arena::new(memory, latest_only)?,
            scratch,
            memory,
            latest_only,
            file: None,
            runs: Vec::new(),
        })
    }

    /// It is quickest with a whole group at a time.
    pub fn add(&mut self, records: &[Record]) -> io::Result<()> {
        for group in records.chunks(GROUP) {
            for (record, hash) in group.iter().zip(self.arena.prepare(group)?) {
                if !self.arena.has_room_for(record) {
                    self.spill()?;
                    self.arena.clear_for(record)?;
                }
                self.arena.add(record, hash);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.file else {
            return Ok(Sorted::InMemory { order: self.arena.sorted().into_iter(), arena: self.arena });
        };
        drop(self.arena);
        let buffer_size = (self.memory / 2 / self.runs.len()).clamp(4 << 10, 256 << 10);
        let mut heap = BinaryHeap::new();
        for (index, unread) in self.runs.into_iter().enumerate() {
            // Of equal keys the newest must come first if it is to win, and else the oldest.
            let rank = if self.latest_only { usize::MAX - index } else { index };
            let mut run = Run { rank, unread, buffer: Vec::new(), buffer_size, current: 0..0 };
            if run.advance(&file)? {
                heap.push(run);
            }
        }
        Ok(Sorted::Merging { file, heap, latest_only: self.latest_only, last: Vec::new() })
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.scratch)?),
        };
        let start = self.runs.last().map_or(0, |run| run.end);
        let (mut writer, mut end) = (BufWriter::with_capacity(256 << 10, file), start);
        for group in self.arena.sorted().chunks(GROUP) {
            self.arena.prefetch(group);
            for bytes in group.iter().map(|&position| self.arena.packed(position)) {
                writer.write_all(bytes)?;
                end += bytes.len() as u64;
            }
        }
        writer.flush()?;
        self.runs.push(start..end);
        Ok(())
    }
}

pub enum Sorted {
    InMemory { arena: Arena, order: std::vec::IntoIter<u32> },
    Merging { file: File, heap: BinaryHeap<Run>, latest_only: bool, last: Vec<u8> },
}

impl Sorted {
    /// In key order. Records of one key come in their order of arrival.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Record<'_>>> {
        match self {
            Sorted::InMemory { arena, order } => {
                if order.len() % GROUP == 0 {
                    arena.prefetch(&order.as_slice()[..GROUP.min(order.len())]);
                }
                Ok(order.next().map(|position| packed::unpack(arena.packed(position))))
            }
            Sorted::Merging { file, heap, latest_only, last } => {
                while let Some(mut run) = heap.peek_mut() {
                    let is_superseded = *latest_only && !last.is_empty() && packed::key_at(last) == run.key();
                    if !is_superseded {
                        last.clear();
                        last.extend_from_slice(&run.buffer[run.current.clone()]);
                    }
                    if !run.advance(file)? {
                        PeekMut::pop(run);
                    }
                    if !is_superseded {
                        return Ok(Some(packed::unpack(last)));
                    }
                }
                Ok(None)
            }
        }
    }
}

/// A sorted stretch of the file, and the record of it that is next.
pub struct Run {
    rank: usize,
    unread: Range<u64>,
    buffer: Vec<u8>,
    buffer_size: usize,
    current: Range<usize>,
}

impl Run {
    fn key(&self) -> &[u8] {
        packed::key_at(&self.buffer[self.current.start..])
    }

    /// Whether there was another record. If not, the last one stays, so that the heap can still compare it.
    fn advance(&mut self, file: &File) -> io::Result<bool> {
        if self.current.end == self.buffer.len() && self.unread.is_empty() {
            return Ok(false);
        }
        self.current.start = self.current.end;
        self.fill(file, packed::HEADER)?;
        let size = packed::size_at(&self.buffer[self.current.start..]);
        self.fill(file, size)?;
        self.current.end = self.current.start + size;
        Ok(true)
    }

    fn fill(&mut self, file: &File, needed: usize) -> io::Result<()> {
        if self.buffer.len() - self.current.start >= needed {
            return Ok(());
        }
        self.buffer.drain(..self.current.start);
        self.current = 0..0;
        let held = self.buffer.len();
        let more = ((needed.max(self.buffer_size) - held) as u64).min(self.unread.end - self.unread.start);
        self.buffer.resize(held + more as usize, 0);
        file.read_exact_at(&mut self.buffer[held..], self.unread.start)?;
        self.unread.start += more;
        Ok(())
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
