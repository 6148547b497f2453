//! One SST file: RocksDB's block-based table, in format 5, uncompressed, with every sequence number 0.
//!
//! It is data blocks, a filter, an index, properties, a block that names the filter and the properties, and a footer.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use xxhash_rust::xxh64::xxh64;

use super::block::{put_varint, shared_size, Block};
use super::{bloom, Row};
use crate::system::start_writing_back;

/// Streams' own.
const BLOCK_SIZE: usize = 4096;
const RESTART_EVERY: usize = 16;
const WRITE_SIZE: usize = 256 << 10;
const WRITE_BACK_SIZE: u64 = 8 << 20;

const FORMAT: u32 = 5;
const MAGIC: u64 = 0x88e2_41b7_85f4_cff7;
const XXHASH_64: u8 = 3;
const UNCOMPRESSED: u8 = 0;
/// Each key ends in its sequence number and its type.
const PUT: [u8; 8] = 1u64.to_le_bytes();
const DELETE: [u8; 8] = 0u64.to_le_bytes();

#[derive(Default)]
struct Counts {
    blocks: u64,
    deletes: u64,
    key_bytes: u64,
    value_bytes: u64,
}

pub struct SstFile {
    file: File,
    /// What follows the `written` bytes.
    buffer: Vec<u8>,
    written: u64,
    block: Block,
    index: (Block, Vec<u8>),
    hashes: Vec<u32>,
    counts: Counts,
}

impl SstFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(SstFile {
            file: File::create_new(path)?,
            buffer: Vec::new(),
            written: 0,
            block: Block::new(RESTART_EVERY),
            index: (Block::new(1), Vec::new()),
            hashes: Vec::new(),
            counts: Counts::default(),
        })
    }

    pub fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// What is held until the file is finished.
    pub fn memory(&self) -> usize {
        self.index.1.len() + size_of_val(&self.hashes[..])
    }

    /// `last` is the key before, which must be lower.
    #[inline]
    pub fn add(&mut self, row: &Row, last: &[u8]) -> io::Result<()> {
        let (shared, value) = (shared_size(last, row.key), row.value.unwrap_or_default());
        let value_size = value[0].len() + value[1].len();
        if !self.block.is_empty() && self.block.size() + row.key.len() + value_size > BLOCK_SIZE {
            // The index takes any key from the last of this block up to, and without, the first of the next.
            self.end_block(if shared + 1 < row.key.len() { &row.key[..=shared] } else { last })?;
        }
        self.block.add(&mut self.buffer, shared, [row.key, if row.value.is_some() { &PUT } else { &DELETE }], value);
        self.hashes.push(bloom::hash(row.key));
        self.counts.deletes += u64::from(row.value.is_none());
        self.counts.key_bytes += (row.key.len() + PUT.len()) as u64;
        self.counts.value_bytes += value_size as u64;
        Ok(())
    }

    /// The file must have a row, of which `last` is the last. A small file is not synced.
    pub fn finish(mut self, last: &[u8]) -> io::Result<()> {
        self.end_block(last)?;
        let (data_size, start) = (self.size(), self.buffer.len());
        bloom::append_filter(&self.hashes, &mut self.buffer);
        let filter_size = self.buffer.len() - start;
        let filter = self.seal(filter_size);
        self.buffer.extend_from_slice(&self.index.1);
        let index_size = self.index.0.finish(&mut self.buffer);
        let index = self.seal(index_size);
        let properties = self.append_named(self.properties(data_size, filter_size, index_size));
        let parts = [("fullfilter.rocksdb.BuiltinBloomFilter", filter), ("rocksdb.properties", properties)];
        let mut footer = [vec![XXHASH_64], self.append_named(parts.to_vec()), index].concat();
        footer.resize(41, 0);
        self.buffer.extend(footer.into_iter().chain(FORMAT.to_le_bytes()).chain(MAGIC.to_le_bytes()));
        self.write()?;
        // Once its pages are dropped, a failure to write them back is sure to be told only to this descriptor.
        if self.written >= WRITE_BACK_SIZE {
            self.file.sync_data()?;
        }
        Ok(())
    }

    fn end_block(&mut self, index_key: &[u8]) -> io::Result<()> {
        let size = self.block.finish(&mut self.buffer);
        let handle = self.seal(size);
        self.index.0.add(&mut self.index.1, 0, [index_key, &[]], [&handle, &[]]);
        self.counts.blocks += 1;
        if self.buffer.len() >= WRITE_SIZE {
            self.write()?;
        }
        Ok(())
    }

    /// Gives the block at the end of the buffer its trailer, and returns its handle.
    fn seal(&mut self, size: usize) -> Vec<u8> {
        let (start, mut handle) = (self.buffer.len() - size, Vec::with_capacity(20));
        put_varint(&mut handle, self.written + start as u64);
        put_varint(&mut handle, size as u64);
        self.buffer.push(UNCOMPRESSED);
        let checksum = xxh64(&self.buffer[start..], 0) as u32;
        self.buffer.extend_from_slice(&checksum.to_le_bytes());
        handle
    }

    fn append_named(&mut self, mut entries: Vec<(&str, Vec<u8>)>) -> Vec<u8> {
        entries.sort();
        let mut block = Block::new(1);
        for (name, value) in entries {
            block.add(&mut self.buffer, 0, [name.as_bytes(), &[]], [&value, &[]]);
        }
        let size = block.finish(&mut self.buffer);
        self.seal(size)
    }

    /// A compaction reports corruption unless the number of entries is exact.
    fn properties(&self, data_size: u64, filter_size: usize, index_size: usize) -> Vec<(&'static str, Vec<u8>)> {
        let numbers = [
            ("rocksdb.column.family.id", i32::MAX as u64), // Any family.
            ("rocksdb.data.size", data_size),
            ("rocksdb.deleted.keys", self.counts.deletes),
            ("rocksdb.filter.size", filter_size as u64),
            ("rocksdb.format.version", FORMAT.into()),
            ("rocksdb.index.key.is.user.key", 1),
            ("rocksdb.index.size", index_size as u64),
            ("rocksdb.index.value.is.delta.encoded", 0),
            ("rocksdb.num.data.blocks", self.counts.blocks),
            ("rocksdb.num.entries", self.hashes.len() as u64),
            ("rocksdb.num.filter_entries", self.hashes.len() as u64),
            ("rocksdb.raw.key.size", self.counts.key_bytes),
            ("rocksdb.raw.value.size", self.counts.value_bytes),
            ("rocksdb.tail.start.offset", data_size),
        ];
        let others: [(&str, &[u8]); 9] = [
            ("rocksdb.block.based.table.index.type", &0u32.to_le_bytes()), // Binary search.
            ("rocksdb.block.based.table.prefix.filtering", b"0"),
            ("rocksdb.block.based.table.whole.key.filtering", b"1"),
            ("rocksdb.comparator", b"leveldb.BytewiseComparator"),
            ("rocksdb.compression", b"NoCompression"),
            ("rocksdb.external_sst_file.global_seqno", &0u64.to_le_bytes()),
            ("rocksdb.external_sst_file.version", &2u32.to_le_bytes()),
            ("rocksdb.filter.policy", b"bloomfilter"),
            ("rocksdb.prefix.extractor.name", b"nullptr"),
        ];
        let numbers = numbers.map(|(name, number)| {
            let mut bytes = Vec::new();
            put_varint(&mut bytes, number);
            (name, bytes)
        });
        numbers.into_iter().chain(others.map(|(name, value)| (name, value.to_vec()))).collect()
    }

    fn write(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer)?;
        let (before, after) = (self.written / WRITE_BACK_SIZE, self.size() / WRITE_BACK_SIZE);
        if after > before {
            start_writing_back(&self.file, before * WRITE_BACK_SIZE, after * WRITE_BACK_SIZE);
        }
        self.written = self.size();
        self.buffer.clear();
        Ok(())
    }
}
