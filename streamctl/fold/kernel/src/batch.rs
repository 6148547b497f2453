//! Record batches, in Kafka's message format 2.

use std::ops::Range;

use pyo3::pyfunction;

use crate::codec::Inflater;
use crate::error::{Error, Result, UNPARSABLE};
use crate::record::{Record, GROUP};

const PREFIX: usize = 12;
const EPOCH_AT: usize = 12;
const MAGIC_AT: usize = 16;
const CHECKSUMMED_FROM: usize = 21;
const LAST_DELTA_AT: usize = 23;
const HEADER: usize = 61;

const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const MARKER: u8 = 0x20;
const HAS_DELETE_HORIZON: u8 = 0x40;

/// A batch whose checksum has been verified.
pub struct Batch<'a> {
    pub size: usize,
    pub base_offset: i64,
    pub next_offset: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    base_timestamp: i64,
    attributes: u8,
    count: i32,
    records: &'a [u8],
}

impl<'a> Batch<'a> {
    /// Takes one from the front of `data`, unless that holds only a part of one, as a fetch may end in.
    pub fn parse(data: &mut &'a [u8]) -> Result<Option<Self>> {
        if data.len() < PREFIX {
            return Ok(None);
        }
        let length = i32::from_be_bytes(field(data, 8)).max(0) as usize;
        let Some(bytes) = data.split_off(..PREFIX + length) else {
            return Ok(None);
        };
        match bytes.get(MAGIC_AT) {
            Some(0 | 1) => return Err(Error::OldFormat),
            Some(2) if bytes.len() >= HEADER => {}
            _ => return Err(Error::Damaged("it is not a record batch")),
        }
        if crc_fast::crc32_iscsi(&bytes[CHECKSUMMED_FROM..]) != u32::from_be_bytes(field(bytes, 17)) {
            return Err(Error::Damaged("the checksum does not match"));
        }
        let base_offset = i64::from_be_bytes(field(bytes, 0));
        Ok(Some(Batch {
            size: bytes.len(),
            base_offset,
            next_offset: base_offset.saturating_add(i64::from(i32::from_be_bytes(field(bytes, LAST_DELTA_AT))) + 1),
            base_timestamp: i64::from_be_bytes(field(bytes, 27)),
            max_timestamp: i64::from_be_bytes(field(bytes, 35)),
            producer_id: i64::from_be_bytes(field(bytes, 43)),
            attributes: bytes[22],
            count: i32::from_be_bytes(field(bytes, 57)),
            records: &bytes[HEADER..],
        }))
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_marker(&self) -> bool {
        self.attributes & MARKER != 0
    }

    pub fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & HAS_DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    /// A marker's key is a version and a type, of two bytes each.
    pub fn is_abort_marker(&self, inflater: &mut Inflater) -> Result<bool> {
        let mut aborts = false;
        self.each_record(&(i64::MIN..i64::MAX), inflater, |record| {
            aborts |= record.key().get(2..4) == Some(&[0, 0]);
            Ok(())
        })?;
        Ok(aborts)
    }

    pub fn each_record(
        &self,
        offsets: &Range<i64>,
        inflater: &mut Inflater,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        self.each_group(offsets, inflater, |records| records.iter().copied().try_for_each(&mut visit))
    }

    /// `visit` may change the group, which is cleared after it.
    pub fn each_group(
        &self,
        offsets: &Range<i64>,
        inflater: &mut Inflater,
        mut visit: impl FnMut(&mut Vec<Record>) -> Result<()>,
    ) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let mut data = inflater.inflate(self.attributes & CODEC, self.records)?;
        let mut group = Vec::with_capacity(GROUP);
        for _ in 0..self.count {
            let Some(mut record) = Record::parse(&mut data) else { return Err(UNPARSABLE) };
            record.offset = record.offset.saturating_add(self.base_offset);
            record.timestamp = match self.attributes & LOG_APPEND_TIME {
                0 => record.timestamp.wrapping_add(self.base_timestamp),
                _ => self.max_timestamp,
            };
            if offsets.contains(&record.offset) {
                group.push(record);
            }
            if group.len() == GROUP {
                visit(&mut group)?;
                group.clear();
            }
        }
        if !data.is_empty() || self.count < 0 {
            return Err(UNPARSABLE);
        }
        visit(&mut group)
    }
}

/// The twin of the function in `log/batch.py`. Offsets are wide, since no checksum has vouched for them yet.
#[pyfunction]
pub fn whole_batches(data: &[u8], until: i128) -> (usize, i128, (i32, i32)) {
    let (mut rest, mut next_offset, mut epochs) = (data, 0, None);
    while rest.len() >= LAST_DELTA_AT + 4 {
        let [length, epoch, last_delta] = [8, EPOCH_AT, LAST_DELTA_AT].map(|at| i32::from_be_bytes(field(rest, at)));
        let last_offset = i128::from(i64::from_be_bytes(field(rest, 0))) + i128::from(last_delta);
        if length <= 0 || matches!(rest[MAGIC_AT], 0 | 1) || last_offset >= until {
            break;
        }
        let Some(following) = rest.get(PREFIX + length as usize..) else { break };
        (rest, next_offset) = (following, last_offset + 1);
        epochs.get_or_insert((epoch, epoch)).1 = epoch;
    }
    (data.len() - rest.len(), next_offset, epochs.unwrap_or((-1, -1)))
}

/// The caller has seen to it that `bytes` is long enough.
#[inline]
pub fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..][..N]);
    field
}
