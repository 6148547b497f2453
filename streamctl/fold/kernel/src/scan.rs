//! Tells each batch's status, as `log/scan.py` does.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::batch::Batch;
use crate::codec::Inflater;
use crate::error::Result;

/// In the order of the Python enumeration.
#[derive(Clone, Copy, PartialEq)]
pub enum BatchStatus {
    Committed,
    Aborted,
    Open,
    Marker,
}

/// A `RawChunk`, and the offsets that are wanted of it.
pub struct Chunk<'a> {
    pub data: &'a [u8],
    pub segment: i64,
    /// The producer and the first offset of each transaction.
    pub aborted: Vec<(i64, i64)>,
    pub open: HashMap<i64, i64>,
    pub offsets: Range<i64>,
}

impl Chunk<'_> {
    pub fn each_batch(
        &self,
        inflater: &mut Inflater,
        mut visit: impl FnMut(&Batch, BatchStatus, &mut Inflater) -> Result<()>,
    ) -> Result<()> {
        let (mut data, mut ahead) = (self.data, self.aborted.clone());
        ahead.sort_by_key(|&(_, first)| std::cmp::Reverse(first));
        let mut aborting = HashSet::default();
        while let Some(batch) = Batch::parse(&mut data)? {
            while let Some((producer, _)) = ahead.pop_if(|(_, first)| *first < batch.next_offset) {
                aborting.insert(producer);
            }
            let is_aborting = aborting.contains(&batch.producer_id);
            let is_open = self.open.get(&batch.producer_id).is_some_and(|&first| batch.base_offset >= first);
            let status = match (batch.is_marker(), batch.is_transactional()) {
                (true, _) => BatchStatus::Marker,
                (_, true) if is_aborting => BatchStatus::Aborted,
                (_, true) if is_open => BatchStatus::Open,
                _ => BatchStatus::Committed,
            };
            if status == BatchStatus::Marker && is_aborting && batch.is_abort_marker(inflater)? {
                aborting.remove(&batch.producer_id);
            }
            if batch.base_offset < self.offsets.end && batch.next_offset > self.offsets.start {
                visit(&batch, status, inflater)?;
            }
        }
        Ok(())
    }
}
