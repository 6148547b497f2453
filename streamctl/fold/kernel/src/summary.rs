//! Folds a log into counts, as `fold/summary.py` does. `model/summary.py` says what each field means.

use pyo3::IntoPyObject;

use crate::batch::Batch;
use crate::codec::Inflater;
use crate::error::Result;
use crate::record::Record;
use crate::scan::{BatchStatus, Chunk};
use crate::sorter::Sorter;

#[derive(Default, IntoPyObject)]
pub struct Segment {
    pub base_offset: i64,
    pub size: usize,
    pub records: u64,
    pub first_timestamp: i64,
    pub max_timestamp: i64,
    pub supersedes: u64,
    pub tombstones: u64,
    pub rejected: u64,
    pub next_offset: i64,
}

#[derive(Default, IntoPyObject)]
pub struct Summary {
    pub live_keys: u64,
    pub tombstones: u64,
    pub superseded: u64,
    pub null_keys: u64,
    pub aborted: u64,
    pub open: u64,
    pub markers: u64,
    pub held_by_transaction: u64,
    pub live_bytes: u64,
    pub open_bytes: u64,
    pub garbage_bytes: u64,
    pub oldest_superseded: Option<i64>,
    pub oldest_tombstone: Option<i64>,
    pub live_by_age: Vec<u64>,
    pub garbage_by_age: Vec<u64>,
    pub most_rewritten: Vec<(Vec<u8>, u64)>,
    pub segments: Vec<Segment>,
    pub horizons: Vec<(i64, i64, i64)>,
}

impl Summary {
    /// Counts what a batch tells by itself, and gives the sorter the rest, each value replaced by its length.
    pub fn add(&mut self, chunk: &Chunk, sorter: &mut Sorter) -> Result<()> {
        if self.segments.last().is_none_or(|last| last.base_offset != chunk.segment) {
            let (base_offset, next_offset) = (chunk.segment, chunk.segment);
            self.segments.push(Segment {
                base_offset,
                next_offset,
                first_timestamp: -1,
                max_timestamp: -1,
                ..Default::default()
            });
        }
        chunk.each_batch(&mut Inflater::default(), |batch, status, inflater| {
            self.note_batch(batch, status);
            batch.each_record(&chunk.offsets, inflater, |record| {
                if self.count(&record, status) {
                    let length = record.value.map(|value| (value.len() as u32).to_le_bytes());
                    sorter.add(&[Record { value: length.as_ref().map(|bytes| &bytes[..]), headers: &[], ..record }])?;
                }
                Ok(())
            })
        })
    }

    fn note_batch(&mut self, batch: &Batch, status: BatchStatus) {
        let segment = self.segment_at(i64::MAX);
        if segment.size == 0 {
            segment.first_timestamp = batch.max_timestamp;
        }
        segment.size += batch.size;
        segment.max_timestamp = segment.max_timestamp.max(batch.max_timestamp);
        segment.next_offset = batch.next_offset;
        if let Some(time) = batch.delete_horizon().filter(|_| status != BatchStatus::Marker) {
            let joined = self.horizons.pop_if(|last| last.2 == time);
            self.horizons.push((joined.map_or(batch.base_offset, |last| last.0), batch.next_offset, time));
        }
    }

    /// Whether only the sort can tell what the record is.
    fn count(&mut self, record: &Record, status: BatchStatus) -> bool {
        let last = self.segments.len() - 1;
        let segment = &mut self.segments[last];
        segment.records += u64::from(status != BatchStatus::Marker);
        match status {
            BatchStatus::Committed if record.key.is_some() => return true,
            BatchStatus::Marker => self.markers += 1,
            BatchStatus::Open => {
                (self.open, self.open_bytes) = (self.open + 1, self.open_bytes + record.payload_size())
            }
            BatchStatus::Committed | BatchStatus::Aborted => {
                *(if status == BatchStatus::Aborted { &mut self.aborted } else { &mut self.null_keys }) += 1;
                self.garbage_bytes += record.payload_size();
                segment.rejected += 1;
            }
        }
        false
    }

    pub fn segment_at(&mut self, offset: i64) -> &mut Segment {
        let after = self.segments.partition_point(|segment| segment.base_offset <= offset);
        &mut self.segments[after.max(1) - 1]
    }
}
