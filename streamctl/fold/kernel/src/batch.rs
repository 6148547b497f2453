//! Record batches, in Kafka's message format 2.

use std::ops::Range;

use crate::codec::Inflater;
use crate::error::{Error, Result, UNPARSABLE};
use crate::record::{Record, GROUP};

const PREFIX: usize = 12;
const MAGIC_AT: usize = 16;
const CHECKSUMMED_FROM: usize = 21;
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
        if crc32c::crc32c(&bytes[CHECKSUMMED_FROM..]) != u32::from_be_bytes(field(bytes, 17)) {
            return Err(Error::Damaged("the checksum does not match"));
        }
        let base_offset = i64::from_be_bytes(field(bytes, 0));
        Ok(Some(Batch {
            size: bytes.len(),
            base_offset,
            next_offset: base_offset.saturating_add(i64::from(i32::from_be_bytes(field(bytes, 23))) + 1),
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
            let mut record = Record::parse(&mut data)?;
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

/// The caller has seen to it that `bytes` is long enough.
#[inline]
pub fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..][..N]);
    field
}
