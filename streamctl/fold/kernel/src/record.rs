//! One record, and how it is laid out in a batch.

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
    #[inline(always)]
    pub fn parse(data: &mut &'a [u8]) -> Option<Self> {
        let mut rest = sized(data)??.get(1..)?; // No attribute is in use.
        let (timestamp, offset) = (varint(&mut rest)?, varint(&mut rest)?);
        let (key, value) = (sized(&mut rest)?, sized(&mut rest)?);
        if rest != [0] {
            each_header(rest, |_| ())?;
        }
        Some(Record { key, value, headers: rest, timestamp, offset })
    }

    /// Only records that have one are sorted.
    pub fn key(&self) -> &'a [u8] {
        self.key.unwrap_or_default()
    }

    pub fn payload_size(&self) -> u64 {
        (self.key().len() + self.value.map_or(0, <[u8]>::len)) as u64
    }
}

/// Like the functions below, it returns None if the bytes do not parse.
pub fn each_header<'a>(mut data: &'a [u8], mut visit: impl FnMut(Header<'a>)) -> Option<()> {
    for _ in 0..u64::try_from(varint(&mut data)?).ok()? {
        visit((sized(&mut data)??, sized(&mut data)?));
    }
    data.is_empty().then_some(())
}

/// Bytes after their length. A negative length is null.
#[inline(always)]
fn sized<'a>(data: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(data)?) {
        Ok(length) => data.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline(always)]
fn varint(data: &mut &[u8]) -> Option<i64> {
    let (zigzag, size) = match **data {
        [only @ ..0x80, ..] => (u64::from(only), 1),
        [low, high @ ..0x80, ..] => (u64::from(low & 0x7F) | u64::from(high) << 7, 2),
        _ => long_varint(data)?,
    };
    *data = &data[size..];
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Its bits, and its size.
fn long_varint(data: &[u8]) -> Option<(u64, usize)> {
    let size = data.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    Some((data[..size].iter().rev().fold(0, |bits, &byte| bits << 7 | u64::from(byte & 0x7F)), size))
}
