//! A record as the sorter keeps it: a fixed header, and then key, value and headers.
//!
//! Snapshots hold records in this form, so it can never change. `fold/packed.py` is its twin.

use crate::batch::field;
use crate::record::Record;

pub const HEADER: usize = 28;
/// No batch decompresses to more, and so no record is larger.
pub const LARGEST: usize = HEADER + (256 << 20);
const NO_VALUE: u32 = u32::MAX;

pub fn size_of(record: &Record) -> usize {
    HEADER + record.payload_size() as usize + record.headers.len()
}

/// The whole size of the record that `bytes` starts with the header of.
pub fn size_at(bytes: &[u8]) -> usize {
    let value = length(bytes, 4);
    HEADER + length(bytes, 0) + if value == NO_VALUE as usize { 0 } else { value } + length(bytes, 8)
}

/// `target` has exactly the record's size.
#[inline]
pub fn pack(record: &Record, target: &mut [u8]) {
    let (front, rest) = target.split_at_mut(HEADER);
    let (key, rest) = rest.split_at_mut(record.key().len());
    let (value, headers) = rest.split_at_mut(rest.len() - record.headers.len());
    front.copy_from_slice(&header(record));
    key.copy_from_slice(record.key());
    value.copy_from_slice(record.value.unwrap_or_default());
    if !headers.is_empty() {
        headers.copy_from_slice(record.headers);
    }
}

pub fn to_vec(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(record, &mut bytes);
    bytes
}

#[inline]
pub fn append(record: &Record, target: &mut Vec<u8>) {
    for part in [&header(record), record.key(), record.value.unwrap_or_default(), record.headers] {
        target.extend_from_slice(part);
    }
}

#[inline]
pub fn key_at(bytes: &[u8]) -> &[u8] {
    &bytes[HEADER..HEADER + length(bytes, 0)]
}

#[inline]
pub fn unpack(bytes: &[u8]) -> Record<'_> {
    let (key, rest) = bytes[HEADER..].split_at(length(bytes, 0));
    let value = (length(bytes, 4) != NO_VALUE as usize).then(|| &rest[..length(bytes, 4)]);
    Record {
        key: Some(key),
        value,
        headers: &rest[value.map_or(0, <[u8]>::len)..][..length(bytes, 8)],
        timestamp: i64::from_le_bytes(field(bytes, 12)),
        offset: i64::from_le_bytes(field(bytes, 20)),
    }
}

#[inline]
fn header(record: &Record) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[0..4].copy_from_slice(&(record.key().len() as u32).to_le_bytes());
    header[4..8].copy_from_slice(&record.value.map_or(NO_VALUE, |value| value.len() as u32).to_le_bytes());
    header[8..12].copy_from_slice(&(record.headers.len() as u32).to_le_bytes());
    header[12..20].copy_from_slice(&record.timestamp.to_le_bytes());
    header[20..28].copy_from_slice(&record.offset.to_le_bytes());
    header
}

#[inline]
fn length(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(field(bytes, at)) as usize
}
