//! The three content codings behind one interface.

use std::io::{self, Write};

use brotli::enc::BrotliEncoderParams;
use bytes::Bytes;

use crate::config::Coding;

impl Coding {
    pub fn best_level(self) -> u32 {
        [11, 19, 9][self as usize]
    }

    /// `None` unless the result is smaller.
    pub fn compress(self, level: u32, data: &[u8]) -> io::Result<Option<Bytes>> {
        let mut encoder = Encoder::new(self, level, Some(data.len()))?;
        encoder.writer().write_all(data)?;
        let encoded = encoder.finish()?;
        Ok((encoded.len() < data.len()).then(|| encoded.into_boxed_slice().into()))
    }
}

pub(super) enum Encoder {
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
}

impl Encoder {
    /// Knowing `len` lets an encoder set up smaller tables.
    pub(super) fn new(coding: Coding, level: u32, len: Option<usize>) -> io::Result<Self> {
        let out = Vec::with_capacity(len.unwrap_or(0) / 4);
        Ok(match coding {
            Coding::Brotli => {
                let params = BrotliEncoderParams {
                    quality: level as i32,
                    lgwin: len
                        .map_or(20, |len| len.max(1).ilog2() as i32 + 1)
                        .clamp(16, 22),
                    size_hint: len.unwrap_or(0),
                    ..Default::default()
                };
                Self::Brotli(Box::new(brotli::CompressorWriter::with_params(
                    out, 4096, &params,
                )))
            }
            Coding::Zstd => {
                let mut encoder = zstd::Encoder::new(out, level as i32)?;
                encoder.set_pledged_src_size(len.map(|len| len as u64))?;
                Self::Zstd(encoder)
            }
            Coding::Gzip => Self::Gzip(flate2::write::GzEncoder::new(
                out,
                flate2::Compression::new(level),
            )),
        })
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Brotli(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
            Self::Gzip(encoder) => encoder,
        }
    }

    /// Encodes one chunk of a stream so that the client can decode all of it at once.
    pub(super) fn chunk(&mut self, data: &[u8]) -> io::Result<Vec<u8>> {
        self.writer().write_all(data)?;
        self.writer().flush()?;
        Ok(std::mem::take(match self {
            Self::Brotli(encoder) => encoder.get_mut(),
            Self::Zstd(encoder) => encoder.get_mut(),
            Self::Gzip(encoder) => encoder.get_mut(),
        }))
    }

    pub(super) fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Brotli(encoder) => Ok(encoder.into_inner()),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Gzip(encoder) => encoder.finish(),
        }
    }
}
