//! The encodings in which files hold the bytes of tensors.

use std::io::Read;

use crate::Fault;
use crate::source::Source;

/// A run of bytes, as the file stores it.
#[derive(Clone)]
pub(crate) enum Storage {
    Plain(Source),
    /// MindSpore and Paddle cut large tensors into slices.
    Slices(Vec<Storage>),
    /// Pickles before protocol 3 store bytes as Latin-1 characters, encoded in UTF-8.
    Latin1(Source),
    /// A zip entry that was compressed after PyTorch wrote it, and its inflated size.
    #[cfg(feature = "pytorch")]
    Deflated(Source, u64),
}

impl Storage {
    /// An upper bound for Latin-1, whose length is known only after decoding; exact otherwise.
    pub fn len(&self) -> u64 {
        match self {
            Self::Plain(source) | Self::Latin1(source) => source.len(),
            Self::Slices(slices) => slices.iter().map(Self::len).fold(0, u64::saturating_add),
            #[cfg(feature = "pytorch")]
            Self::Deflated(_, len) => *len,
        }
    }

    pub fn len_is_exact(&self) -> bool {
        match self {
            Self::Latin1(_) => false,
            Self::Slices(slices) => slices.iter().all(Self::len_is_exact),
            _ => true,
        }
    }

    /// The bytes in a form that can be read at any position; the caller has checked their length against a limit.
    pub fn decoded(&self) -> Result<Source, Fault> {
        let mut bytes = Vec::new();
        match self {
            Self::Plain(source) => return Ok(source.clone()),
            Self::Slices(slices) => {
                for slice in slices {
                    slice.decoded()?.reader().read_to_end(&mut bytes)?;
                }
            }
            Self::Latin1(source) => {
                let text = String::from_utf8(source.to_vec()?).map_err(Fault::malformed)?;
                bytes = text
                    .chars()
                    .map(u8::try_from)
                    .collect::<Result<_, _>>()
                    .map_err(Fault::malformed)?;
            }
            #[cfg(feature = "pytorch")]
            Self::Deflated(source, len) => {
                flate2::read::DeflateDecoder::new(source.reader())
                    .take(*len)
                    .read_to_end(&mut bytes)?;
            }
        }
        Ok(Source::memory(bytes))
    }
}
