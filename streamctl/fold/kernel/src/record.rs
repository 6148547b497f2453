//! One record, and how it is laid out in a batch.

use crate::error::{Result, UNPARSABLE};

/// How many records are handled together, so that their waits for memory overlap.
pub const GROUP: usize = 128;
/// While one record is handled, the record this many places later is prefetched.
pub const AHEAD: usize = 12;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// As they are in the batch, their count first. Empty if they were left out.
    pub headers: &'a [u8],
    pub timestamp: i64,
    pub offset: i64,
}

pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

impl<'a> Record<'a> {
    /// Takes one from the front of `data`. Its timestamp and offset are still relative to the batch's.
    #[inline]
    pub fn parse(data: &mut &'a [u8]) -> Result<Self> {
        let body = sized(data)?.ok_or(UNPARSABLE)?;
        let mut rest = body.get(1..).ok_or(UNPARSABLE)?; // No attribute is in use.
        let (timestamp, offset) = (varint(&mut rest)?, varint(&mut rest)?);
        let (key, value) = (sized(&mut rest)?, sized(&mut rest)?);
        if rest != [0] {
            each_header(rest, |_| ())?;
        }
        Ok(Record { key, value, headers: rest, timestamp, offset })
    }

    /// Only records that have one are sorted.
    pub fn key(&self) -> &'a [u8] {
        self.key.unwrap_or_default()
    }

    pub fn payload_size(&self) -> u64 {
        (self.key().len() + self.value.map_or(0, <[u8]>::len)) as u64
    }
}

pub fn each_header<'a>(mut data: &'a [u8], mut visit: impl FnMut(Header<'a>)) -> Result<()> {
    let count = u64::try_from(varint(&mut data)?).map_err(|_| UNPARSABLE)?;
    for _ in 0..count {
        visit((sized(&mut data)?.ok_or(UNPARSABLE)?, sized(&mut data)?));
    }
    data.is_empty().then_some(()).ok_or(UNPARSABLE)
}

/// Bytes after their length. A negative length is null.
#[inline]
fn sized<'a>(data: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let Ok(length) = usize::try_from(varint(data)?) else {
        return Ok(None);
    };
    data.split_off(..length).map(Some).ok_or(UNPARSABLE)
}

#[inline]
fn varint(data: &mut &[u8]) -> Result<i64> {
    let mut zigzag = 0;
    for (index, &byte) in data.iter().enumerate().take(10) {
        zigzag |= u64::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            *data = &data[index + 1..];
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err(UNPARSABLE)
}
