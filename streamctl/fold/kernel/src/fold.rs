//! Folds a changelog into its records by key, as `fold/records.py` does.

use std::io;

use pyo3::FromPyObject;

use crate::batch::field;
use crate::codec::Inflater;
use crate::error::{Error, Result};
use crate::packed;
use crate::record::Record;
use crate::scan::{BatchStatus, Chunk};
use crate::shards::Shards;
use crate::sorter::{Sorted, Sorter};

/// A `FoldRule`, less what the sorter sees to.
#[derive(FromPyObject)]
pub struct Rule {
    key_time_at: Option<usize>,
    grace: Option<i64>,
    headers: bool,
}

pub enum Sort {
    Here(Sorter),
    InThreads(Shards),
}

impl Sort {
    fn add(&mut self, records: &[Record]) -> io::Result<()> {
        match self {
            Sort::Here(sorter) => sorter.add(records),
            Sort::InThreads(shards) => shards.add(records),
        }
    }

    pub fn finish(self) -> Result<Sorted> {
        match self {
            Sort::Here(sorter) => sorter.finish(),
            Sort::InThreads(shards) => shards.finish(),
        }
    }
}

pub struct Fold {
    pub rule: Rule,
    pub sorter: Sort,
    pub records: u64,
    pub stream_time: i64,
}

impl Fold {
    /// Returns the chunk's first record, packed. That is empty if it has none.
    pub fn add(&mut self, chunk: &Chunk) -> Result<Vec<u8>> {
        let mut first = Vec::new();
        chunk.each_batch(&mut Inflater::default(), |batch, status, inflater| {
            if status != BatchStatus::Committed {
                return Ok(());
            }
            batch.each_group(&chunk.offsets, inflater, |records| {
                records.retain(|record| record.key.is_some());
                if let Some(record) = records.first().filter(|_| first.is_empty()) {
                    first = packed::to_vec(record);
                }
                self.add_group(records)
            })
        })?;
        Ok(first)
    }

    fn add_group(&mut self, records: &mut Vec<Record>) -> Result<()> {
        self.records += records.len() as u64;
        if let Some(from_end) = self.rule.key_time_at {
            for record in records.iter() {
                self.stream_time = self.stream_time.max(key_time(record, from_end)?);
            }
        }
        if let Some(grace) = self.rule.grace {
            records.retain(|record| {
                let is_in_time = record.timestamp >= self.stream_time.saturating_sub(grace).max(0);
                self.stream_time = self.stream_time.max(if is_in_time { record.timestamp } else { i64::MIN });
                is_in_time
            });
        }
        if !self.rule.headers {
            records.iter_mut().for_each(|record| record.headers = &[]);
        }
        Ok(self.sorter.add(records)?)
    }
}

/// An `Omitted`, for a fold that keeps the latest record of each key.
pub struct Omitted {
    pub tombstones: bool,
    pub before_offset: i64,
    /// Where the time starts in a key, counted from its end, and the first time that is kept.
    pub before_key_time: Option<(usize, i64)>,
}

impl Omitted {
    #[inline]
    pub fn includes(&self, record: &Record) -> Result<bool> {
        let has_expired = match self.before_key_time {
            Some((from_end, oldest)) => key_time(record, from_end)? < oldest,
            None => false,
        };
        Ok(has_expired || record.offset < self.before_offset || (self.tombstones && record.value.is_none()))
    }
}

#[inline]
pub fn key_time(record: &Record, from_end: usize) -> Result<i64> {
    let at = record.key().len().checked_sub(from_end).ok_or(Error::ShortKey(record.offset))?;
    Ok(i64::from_be_bytes(field(record.key(), at)))
}
