//! An external merge sort.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::arena::Arena;
use crate::error::Result;
use crate::merge::{Merge, Stream};
use crate::packed;
use crate::record::{Record, AHEAD, GROUP};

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
            let hashes = &self.arena.prepare(group)?[..group.len()];
            hashes.iter().take(AHEAD).for_each(|&hash| self.arena.prefetch_older(hash));
            for (index, (record, &hash)) in group.iter().zip(hashes).enumerate() {
                hashes.get(index + AHEAD).inspect(|&&later| self.arena.prefetch_older(later));
                if !self.arena.has_room_for(record) {
                    self.spill()?;
                    self.arena.clear_for(record)?;
                }
                self.arena.add(record, hash);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.file else {
            return Ok(Sorted::InMemory { order: self.arena.sorted().into_iter(), arena: self.arena });
        };
        drop(self.arena);
        let (file, step) = (Arc::new(file), (self.memory / 2 / self.runs.len()).clamp(4 << 10, 256 << 10));
        let runs = self.runs.into_iter().map(|unread| Box::new(Spilled { file: file.clone(), unread, step }) as _);
        Ok(Sorted::Merging(Merge::new(runs, self.latest_only)?))
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.scratch)?),
        };
        let start = self.runs.last().map_or(0, |run| run.end);
        let (mut writer, mut end) = (BufWriter::with_capacity(256 << 10, file), start);
        let mut order = self.arena.sorted().into_iter();
        while let Some(bytes) = next_in(&mut order, &self.arena) {
            writer.write_all(bytes)?;
            end += bytes.len() as u64;
        }
        writer.flush()?;
        self.runs.push(start..end);
        Ok(())
    }
}

pub enum Sorted {
    InMemory { arena: Arena, order: std::vec::IntoIter<u32> },
    Merging(Merge),
}

impl Sorted {
    /// In key order. Records of one key come in their order of arrival.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        match self {
            Sorted::InMemory { arena, order } => Ok(next_in(order, arena).map(packed::unpack)),
            Sorted::Merging(merge) => merge.next(),
        }
    }
}

#[inline]
fn next_in<'a>(order: &mut std::vec::IntoIter<u32>, arena: &'a Arena) -> Option<&'a [u8]> {
    order.as_slice().get(AHEAD).inspect(|&&later| arena.prefetch(later));
    order.next().map(|position| arena.packed(position))
}

/// A sorted stretch of the file.
struct Spilled {
    file: Arc<File>,
    unread: Range<u64>,
    step: usize,
}

impl Stream for Spilled {
    fn more(&mut self, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let (held, more) = (buffer.len(), (self.step as u64).min(self.unread.end - self.unread.start));
        buffer.reserve_exact(more as usize);
        buffer.resize(held + more as usize, 0);
        self.file.read_exact_at(&mut buffer[held..], self.unread.start)?;
        self.unread.start += more;
        Ok(more > 0)
    }
}
