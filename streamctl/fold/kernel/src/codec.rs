//! Kafka's compression codecs.

use std::io::Read;

use crate::error::{Error, Result};

/// The most that one batch may decompress to. `log/codecs.py` has the same limit.
const LARGEST: usize = 256 << 20;
const UNREADABLE: Error = Error::Damaged("its records do not decompress");
const TOO_LARGE: Error = Error::Damaged("it decompresses to more than 256 MiB");
/// Java's snappy library frames its blocks: this, two version numbers, and then each block after its length.
const XERIAL: &[u8] = b"\x82SNAPPY\x00";

/// Keeps its buffer, and zstd's tables, from one batch to the next.
#[derive(Default)]
pub struct Inflater {
    buffer: Vec<u8>,
    zstd: zstd::zstd_safe::DCtx<'static>,
}

impl Inflater {
    pub fn inflate<'a>(&'a mut self, codec: u8, data: &'a [u8]) -> Result<&'a [u8]> {
        let buffer = &mut self.buffer;
        buffer.clear();
        match codec {
            0 => return Ok(data),
            1 => drain(flate2::bufread::GzDecoder::new(data), buffer)?,
            2 => unsnap(data, buffer)?,
            3 => {
                let mut decoder = lz4::Decoder::new(data)?;
                drain(&mut decoder, buffer)?;
                decoder.finish().1.map_err(|_| UNREADABLE)?
            }
            4 => {
                let session = zstd::zstd_safe::ResetDirective::SessionOnly;
                self.zstd.reset(session).map_err(|_| UNREADABLE)?;
                drain(zstd::Decoder::with_context(data, &mut self.zstd).single_frame(), buffer)?
            }
            _ => return Err(UNREADABLE),
        }
        Ok(buffer)
    }
}

fn drain(decoder: impl Read, buffer: &mut Vec<u8>) -> Result<()> {
    match decoder.take(LARGEST as u64 + 1).read_to_end(buffer) {
        Ok(size) if size > LARGEST => Err(TOO_LARGE),
        Ok(_) => Ok(()),
        Err(_) => Err(UNREADABLE),
    }
}

fn unsnap(data: &[u8], buffer: &mut Vec<u8>) -> Result<()> {
    if !data.starts_with(XERIAL) {
        return unsnap_block(data, buffer);
    }
    let mut rest = data.get(XERIAL.len() + 8..).ok_or(UNREADABLE)?;
    while !rest.is_empty() {
        let (length, after) = rest.split_first_chunk().ok_or(UNREADABLE)?;
        let (block, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(UNREADABLE)?;
        unsnap_block(block, buffer)?;
        rest = after;
    }
    Ok(())
}

fn unsnap_block(block: &[u8], buffer: &mut Vec<u8>) -> Result<()> {
    let start = buffer.len();
    let end = start + snap::raw::decompress_len(block).map_err(|_| UNREADABLE)?;
    if end > LARGEST {
        return Err(TOO_LARGE);
    }
    buffer.resize(end, 0);
    snap::raw::Decoder::new().decompress(block, &mut buffer[start..]).map_err(|_| UNREADABLE)?;
    Ok(())
}
