//! The records that fit in memory, end to end in one buffer.

use std::hash::BuildHasher;
use std::io;

use foldhash::fast::RandomState;

use crate::buffer::Buffer;
use crate::packed;
use crate::record::{Record, GROUP};
use crate::sort_keys;
use crate::sst::block::shared_size;
use crate::table::Table;

/// What a record costs beside its bytes: 24 for its slot while the table doubles, and 24 while it is sorted.
const OVERHEAD: usize = 24 + 24;
/// Positions are 32 bits wide.
const LARGEST: usize = 3 << 30;

pub struct Arena {
    bytes: Buffer,
    /// Of each key's one record, if only the latest is kept.
    latest: Option<Table>,
    count: usize,
    /// How many bytes all keys start with.
    shared: usize,
    /// The mean size of a record, as of the last group.
    usual_size: usize,
    hasher: RandomState,
    memory: usize,
}

impl Arena {
    pub fn new(memory: usize, latest_only: bool) -> io::Result<Self> {
        let (latest, memory) = (latest_only.then(Table::new).transpose()?, memory.min(LARGEST));
        Ok(Arena {
            bytes: Buffer::new(memory)?,
            latest,
            count: 0,
            shared: 0,
            usual_size: 1,
            hasher: RandomState::default(),
            memory,
        })
    }

    pub fn has_room_for(&self, record: &Record) -> bool {
        self.bytes.len() + packed::size_of(record) + OVERHEAD * self.count <= self.memory
    }

    /// Drops every record. It then takes `next`, even if that alone is more than the memory.
    pub fn clear_for(&mut self, next: &Record) -> io::Result<()> {
        self.bytes.clear();
        self.latest.iter_mut().for_each(Table::clear);
        self.count = 0;
        if packed::size_of(next) > self.bytes.capacity() {
            self.bytes = Buffer::new(packed::size_of(next))?;
        }
        Ok(())
    }

    /// For at most a group of records. Returns their hashes, and prefetches their slots.
    pub fn prepare(&mut self, records: &[Record]) -> io::Result<[u32; GROUP]> {
        let mut hashes = [0; GROUP];
        self.usual_size = 1 + self.bytes.len() / self.count.max(1);
        if let Some(table) = &mut self.latest {
            table.make_room_for(records.len())?;
            for (hash, record) in hashes.iter_mut().zip(records) {
                *hash = (self.hasher.hash_one(record.key()) >> 32) as u32 | 1;
                table.prefetch(*hash);
            }
        }
        Ok(hashes)
    }

    /// Prefetches the older record that a new record with this hash would replace.
    #[inline(always)]
    pub fn prefetch_older(&self, hash: u32) {
        if let Some(table) = &self.latest {
            self.prefetch(table.guess(hash));
        }
    }

    /// Prefetches the start of a record. The processor fetches the rest of a long one by itself.
    #[inline]
    pub fn prefetch(&self, position: u32) {
        for line in [0, 64, 128, 192] {
            self.bytes.prefetch(position as usize + line.min(self.usual_size));
        }
    }

    #[inline]
    pub fn add(&mut self, record: &Record, hash: u32) {
        let (bytes, size) = (&mut self.bytes, packed::size_of(record));
        let mut is_new = true;
        if let Some(table) = &mut self.latest {
            let (slot, older) =
                table.find(hash, |position| packed::key_at(&bytes[position as usize..]) == record.key());
            if let Some(older) = older.map(|position| &mut bytes[position as usize..]) {
                if size <= packed::size_at(older) {
                    return packed::pack(record, &mut older[..size]);
                }
                is_new = false;
            }
            table.set(slot, hash, bytes.len() as u32);
        }
        self.shared = match self.count {
            0 => record.key().len(),
            _ => shared_size(&packed::key_at(bytes)[..self.shared], record.key()),
        };
        self.count += usize::from(is_new);
        packed::pack(record, bytes.extend(size));
    }

    /// The positions in the order of their keys, and for one key in the order of arrival.
    pub fn sorted(&self) -> Vec<u32> {
        let prefetch = |position, from| {
            self.bytes.prefetch(position as usize); // The key's length is in the header.
            self.bytes.prefetch(position as usize + packed::HEADER + from + sort_keys::STEP / 2);
        };
        sort_keys::sorted(self.positions(), self.shared, |position| self.key(position), prefetch)
    }

    pub fn packed(&self, position: u32) -> &[u8] {
        let bytes = &self.bytes[position as usize..];
        &bytes[..packed::size_at(bytes)]
    }

    fn positions(&self) -> Vec<u32> {
        let Some(table) = &self.latest else {
            let following = |&position: &u32| Some(position + self.packed(position).len() as u32);
            return std::iter::successors((self.count > 0).then_some(0), |position| {
                following(position).filter(|&next| (next as usize) < self.bytes.len())
            })
            .collect();
        };
        table.entries().map(|(_, position)| position).collect()
    }

    fn key(&self, position: u32) -> &[u8] {
        packed::key_at(&self.bytes[position as usize..])
    }
}
